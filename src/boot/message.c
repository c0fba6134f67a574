#include "boot/message.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* Each purpose gets its own hash, so that an answer for one is useless for another. */
static struct secret secret_derive(struct secret key, uint64_t purpose, const void *data,
                                   size_t bytes)
{
    struct secret derived;
    for (uint64_t i = 0; i < COUNT_OF(derived.words); i++) {
        uint64_t input[] = {purpose, i, hash_keyed(key.words, data, bytes)};
        derived.words[i] = hash_keyed(key.words, input, sizeof input);
    }
    return derived;
}

struct secret secret_from_text(const char *text)
{
    return (struct secret){{hash_add(1, text, strlen(text)), hash_add(2, text, strlen(text))}};
}

struct secret secret_random(void)
{
    struct secret secret;
    system_random(&secret, sizeof secret);
    return secret;
}

void secret_make_text(char text[SECRET_TEXT_MAX])
{
    struct secret secret = secret_random();
    snprintf(text, SECRET_TEXT_MAX, "%016" PRIx64 "%016" PRIx64, secret.words[0], secret.words[1]);
}

bool secret_equal(struct secret a, struct secret b)
{
    return !((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]));
}

struct secret message_member_proof(struct secret key, struct secret challenge,
                                   const struct hello *hello)
{
    struct hello covered = *hello;
    covered.proof = challenge;
    return secret_derive(key, MESSAGE_HELLO, &covered, sizeof covered);
}

struct secret message_hub_proof(struct secret key, struct secret nonce)
{
    return secret_derive(key, MESSAGE_WELCOME, &nonce, sizeof nonce);
}

const char *message_loss_text(int reason)
{
    return reason == ECONNRESET ? "died or exited without finalize"
                                : "is lost: its machine does not answer (ISOMEM_LINK_TIMEOUT)";
}

int message_send(int socket, struct message header, const void *body)
{
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, header.length}};
    struct msghdr whole = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    while (parts[0].iov_len + parts[1].iov_len) {
        ssize_t sent = sendmsg(socket, &whole, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return -errno;
        for (size_t i = 0; i < COUNT_OF(parts) && sent > 0; i++) {
            size_t taken = size_min((size_t)sent, parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + taken, parts[i].iov_len - taken};
            sent -= (ssize_t)taken;
        }
    }
    return 0;
}

int message_send_text(int socket, struct message header, const char *text)
{
    header.length = (uint32_t)strnlen(text, ERROR_TEXT_MAX - 1);
    return message_send(socket, header, text);
}

int message_read(int socket, void *out, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = recv(socket, (char *)out + done, bytes - done, MSG_DONTWAIT);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return -ECONNRESET;
        else if (errno != EAGAIN && errno != EINTR)
            return -errno;
        else if (!poll(&(struct pollfd){socket, POLLIN, 0}, 1, clock_poll_timeout(deadline)))
            return -ETIME;
    }
    return 0;
}
