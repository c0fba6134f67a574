/* Short copies, which must store each element once and whole. */
#include "base/copy.h"
#include "base/sanitizer.h"

#include "listed.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#define ARENA 512

/* The size is hidden from the compiler, as it is in a put. */
__attribute__((noinline)) static void copy(void *dest, const void *source, volatile size_t bytes)
{
    copy_bytes(dest, source, bytes);
}

LISTED_TEST(copies_agree_with_memmove_for_any_size_and_overlap)
{
    char arena[ARENA], model[ARENA];
    for (int round = 0; round < 100000; round++) {
        for (size_t i = 0; i < ARENA; i++)
            arena[i] = model[i] = (char)(i * 7 + i / 256);
        size_t bytes = draw(160), to = draw(ARENA - 160),
               from = round % 2 ? draw(ARENA - 160) : to + draw(9);
        from -= round % 4 == 2 ? size_min(from, 8) : 0;
        bytes = size_min(bytes, ARENA - from);
        copy(arena + to, arena + from, bytes);
        memmove(model + to, model + from, bytes);
        assert_memory_equal(arena, model, ARENA);
    }
}

#if defined(__x86_64__) && !defined(WITH_THREAD_SANITIZER)
#define TRAP_FLAG 0x100

static _Alignas(CACHE_LINE) unsigned char watched[2 * CACHE_LINE];
static volatile size_t element, arrivals, torn;
static volatile bool stepping;

/* Runs after every instruction, and resets each element that has arrived, as a waiter would. */
static void look(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    for (size_t at = 0; at < sizeof watched; at += element) {
        size_t written = 0;
        for (size_t i = at; i < at + element; i++) {
            written += watched[i] != 0;
            watched[i] = 0;
        }
        arrivals += written == element;
        torn += written && written < element;
    }
}
#endif

LISTED_TEST(a_short_copy_stores_each_element_once_and_whole)
{
#if defined(__x86_64__) && !defined(WITH_THREAD_SANITIZER)
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = look, .sa_flags = SA_SIGINFO}, NULL);
    unsigned char source[ISOMEM_COPY_ONCE_MOST];
    memset(source, 0xff, sizeof source);
    for (element = 2; element <= 8; element *= 2) {
        for (size_t bytes = element; bytes <= sizeof source; bytes += element) {
            arrivals = 0;
            stepping = true;
            raise(SIGTRAP);
            copy(watched + element, source, bytes);
            stepping = false;
            assert_int_equal(torn, 0);
            assert_int_equal(arrivals, bytes / element);
        }
    }
#else
    SKIP_IF(true, "stepping through instructions needs x86-64, without ThreadSanitizer");
#endif
}
