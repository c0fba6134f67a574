/* Settings and addresses, as people write them. */
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/settings.h"
#include "boot/address.h"
#include "listed.h"

#include <errno.h>
#include <inttypes.h>

static const char *any_space(void)
{
    static const char *const spaces[] = {"", "", " ", "\t", "\r\n"};
    return spaces[draw(COUNT_OF(spaces))];
}

static const char *scrambled(const char *alphabet, size_t longest)
{
    static char text[1000];
    size_t length = draw(longest + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[draw(strlen(alphabet))];
    text[length] = '\0';
    return text;
}

LISTED_TEST(sizes_are_real_numbers_rounded_up)
{
    for (int round = 0; round < 5000; round++) {
        uint64_t whole = draw(1000), thousandths = draw(1000), power = 1 + draw(4);
        const char *text = text_of("%s%.0" PRIu64 ".%03" PRIu64 "%s%c%s", any_space(), whole,
                                   thousandths, any_space(), (draw(2) ? " kmgt" : " KMGT")[power],
                                   draw(2) ? "iB" : any_space());
        size_t size;
        assert_true(settings_parse_size(text, &size));
        assert_int_equal(size, (((whole * 1000 + thousandths) << 10 * power) + 999) / 1000);
    }
}

LISTED_TEST(what_is_no_size_is_refused)
{
    static const char *const texts[] = {"",      "abc", "-1",  ".",   "M",    "1,5G",
                                        "1.2.3", "5X",  "inf", "nan", "1e30", "5000000T"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(settings_parse_size(texts[i], &(size_t){0}));
}

LISTED_TEST(whole_numbers_are_checked_against_their_range)
{
    for (int round = 0; round < 5000; round++) {
        long number = (long)draw(300) - 100 + (draw(4) ? 0 : 1L << 32);
        int value = -1;
        bool clean = draw(4), inside = number >= 0 && number <= 100;
        const char *text = text_of("%s%ld%s", any_space(), number, clean ? any_space() : "x");
        assert_int_equal(settings_parse_int(text, 0, 100, &value), clean && inside);
        assert_int_equal(value, clean && inside ? number : -1);
    }
}

static int load_with(const char *name, const char *text, struct settings *settings)
{
    setenv(name, text, true);
    int status = settings_load(settings);
    unsetenv(name);
    return status;
}

LISTED_TEST(case_and_space_do_not_matter_and_blank_is_unset)
{
    struct settings got;
    assert_true(!load_with("ISOMEM_ENGINE_THREAD", " Yes\r\n", &got) &&
                got.engine_thread == CHOICE_ON);
    assert_true(!load_with("ISOMEM_ENGINE_THREAD", "OFF", &got) && got.engine_thread == CHOICE_OFF);
    assert_true(!load_with("ISOMEM_ENGINE_THREAD", " ", &got) && got.engine_thread == CHOICE_AUTO);
    assert_true(!load_with("ISOMEM_INIT_TIMEOUT", "2.5 S", &got) &&
                got.init_timeout == 2500 * MILLISECOND);
    assert_true(!load_with("ISOMEM_JOB_KEY", " a b\r", &got) && !strcmp(got.job_key, "a b"));
    assert_true(!load_with("SMA_DEBUG", "", &got) && got.debug);
    assert_true(!load_with("SHMEM_DEBUG", "0", &got) && !got.debug);
}

LISTED_TEST(a_timeout_too_short_to_count_is_not_no_limit)
{
    struct settings got;
    assert_true(!load_with("ISOMEM_INIT_TIMEOUT", "1e-12", &got) && got.init_timeout > 0);
}

LISTED_TEST(any_text_is_taken_or_named)
{
    static const char *const names[] = {
        "SHMEM_SYMMETRIC_SIZE", "ISOMEM_ENGINE_THREAD", "ISOMEM_PE",
        "ISOMEM_INIT_TIMEOUT",  "ISOMEM_ADDRESS",       "ISOMEM_JOB_KEY"};
    for (int round = 0; round < 5000; round++) {
        const char *name = names[draw(COUNT_OF(names))];
        const char *text = scrambled("0123456789.+-eExkMons% \xff", draw(8) ? 6 : 900);
        struct settings got;
        int status = load_with(name, text, &got);
        if (status) {
            assert_int_equal(status, -EINVAL);
            assert_contains(error_text(), name, "set it to");
        } else {
            assert_true(got.init_timeout >= 0 && got.pe >= -1 && got.pe <= JOB_PES_MAX);
        }
    }
}

LISTED_TEST(addresses_give_back_their_parts)
{
    static const char *const schemes[] = {"tcp://", "TCP://", "tcp6://", ""};
    for (int round = 0; round < 5000; round++) {
        bool bracketed = draw(2);
        const char *host = text_of("a%s", scrambled(bracketed ? "0f:" : "xyZ09.-_", 60));
        int port = 1 + (int)draw(UINT16_MAX);
        struct address address;
        assert_false(address_parse(&address, text_of(bracketed ? "%s%s[%s]:%d%s" : "%s%s%s:%d%s",
                                                     any_space(), schemes[draw(4)], host, port,
                                                     draw(2) ? "/" : any_space())));
        assert_string_equal(address.host, host);
        assert_true(address.is_tcp && address.port == port);
    }
}

LISTED_TEST(a_malformed_address_is_told_why)
{
    static const char *const faults[][2] = {{"", "port is missing"},
                                            {"tcp://host", "port is missing"},
                                            {"tcp://[::1]", "port is missing"},
                                            {"tcp://host:0", "1 to 65535"},
                                            {"tcp://host:65536", "1 to 65535"},
                                            {"tcp://host:http", "1 to 65535"},
                                            {"tcp://:80", "host is missing"},
                                            {"tcp://[]:80", "host is missing"},
                                            {"http://host:80", "scheme"},
                                            {"tcp://::1:80", "brackets"},
                                            {"tcp://a;b:80", "character"}};
    struct address address;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_int_equal(address_parse(&address, faults[i][0]), -EINVAL);
        assert_contains(error_text(), faults[i][1]);
    }
    for (int round = 0; round < 20000; round++) {
        const char *text = scrambled(draw(8) ? "a1:[]/ " : "a", draw(8) ? 8 : 900);
        if (!address_parse(&address, text_of("%s%s", text, draw(2) ? ":1" : "")))
            assert_true(*address.host && address.port > 0 && !strpbrk(address.host, "[]/ "));
    }
}

/* The first, and the one worked in the appendix, of the vectors that SipHash's authors published.
 */
LISTED_TEST(the_hash_is_siphash_2_4)
{
    const uint64_t key[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    const char message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    assert_int_equal(hash_keyed(key, message, 0), 0x726fdb47dd0e0e31);
    assert_int_equal(hash_keyed(key, message, sizeof message), 0xa129ca6149be45e5);
}
