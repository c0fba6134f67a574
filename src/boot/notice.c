#include "boot/notice.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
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

struct secret notice_client_proof(struct secret key, struct secret challenge,
                                  const struct hub_hello *hello)
{
    struct hub_hello covered = *hello;
    covered.proof = challenge;
    return secret_derive(key, NOTICE_HELLO, &covered, sizeof covered);
}

struct secret notice_server_proof(struct secret key, struct secret nonce)
{
    return secret_derive(key, NOTICE_WELCOME, &nonce, sizeof nonce);
}

const char *notice_loss_text(int reason)
{
    return reason == ECONNRESET ? "died or exited without finalize"
                                : "is lost: its machine does not answer (ISOMEM_LINK_TIMEOUT)";
}

/* Few senders can act on a failure, and their readers would wait for good. What a peer sent before
 * it hung up must still be read. */
static int hang_up(int socket, int code)
{
    if (code != EPIPE && code != ECONNRESET)
        shutdown(socket, SHUT_RDWR);
    return -code;
}

int notice_send(int socket, struct notice header, const void *body)
{
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, header.length}};
    struct msghdr whole = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    while (parts[0].iov_len + parts[1].iov_len) {
        ssize_t sent = sendmsg(socket, &whole, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return hang_up(socket, errno);
        for (size_t i = 0; i < COUNT_OF(parts) && sent > 0; i++) {
            size_t taken = size_min((size_t)sent, parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + taken, parts[i].iov_len - taken};
            sent -= (ssize_t)taken;
        }
    }
    return 0;
}

int notice_send_text(int socket, struct notice header, const char *text)
{
    header.length = (uint32_t)strnlen(text, ERROR_TEXT_MAX - 1);
    return notice_send(socket, header, text);
}

bool notice_has_room(int socket) { return poll(&(struct pollfd){socket, POLLOUT, 0}, 1, 0) > 0; }

int notice_read(int socket, void *out, size_t bytes, int64_t deadline)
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

int notice_receive(int socket, struct notice *header, char **body, size_t most, int64_t deadline)
{
    *body = NULL;
    int status = notice_read(socket, header, sizeof *header, deadline);
    if (status)
        return status;
    if (header->type < NOTICE_CHALLENGE || header->type > NOTICE_LAST || header->length > most)
        return -EPROTO;
    *body = error_calloc((size_t)header->length + 1, 1, "init");
    if ((status = notice_read(socket, *body, header->length, deadline))) {
        free(*body);
        *body = NULL;
    }
    return status;
}

static int secret_receive(int socket, uint32_t type, struct secret *secret, int64_t deadline)
{
    struct notice header;
    int status = notice_read(socket, &header, sizeof header, deadline);
    if (!status && (header.type != type || header.length != sizeof *secret))
        return header.type == NOTICE_DENIED ? -EACCES : -EPROTO;
    return status ? status : notice_read(socket, secret, sizeof *secret, deadline);
}

int notice_greet(int socket, const char *key_text, struct hub_hello hello, int64_t deadline)
{
    struct secret key = secret_from_text(key_text), theirs;
    int status = secret_receive(socket, NOTICE_CHALLENGE, &theirs, deadline);
    if (status)
        return status;
    hello.protocol = NOTICE_PROTOCOL;
    hello.nonce = secret_random();
    hello.proof = notice_client_proof(key, theirs, &hello);
    if ((status =
             notice_send(socket, (struct notice){NOTICE_HELLO, .length = sizeof hello}, &hello)) ||
        (status = secret_receive(socket, NOTICE_WELCOME, &theirs, deadline)))
        return status;
    return secret_equal(theirs, notice_server_proof(key, hello.nonce)) ? 0 : -EACCES;
}

void notice_take_least(void *least, const char *body, size_t bytes)
{
    uint64_t *words = least, word;
    for (size_t i = 0; i < bytes / sizeof word; i++) {
        memcpy(&word, body + i * sizeof word, sizeof word);
        words[i] = size_min(words[i], word);
    }
}
