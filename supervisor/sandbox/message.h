/*
 * A JSON object and some descriptors, as one packet of a SOCK_SEQPACKET socket. All ends are the
 * same executable, so the format is no promise to anyone. A path need not be UTF-8, so the strings
 * and keys of a trusted sender may hold any bytes. The member "is" gives the kind:
 *
 *   node to warden    charter (see charter.h); pod (a pod_spec; the keeper's socket and the log)
 *   warden to node    protections; or end
 *   node to keeper    start (a program_spec, and its descriptors); stop (a program); close; socket
 *   keeper to node    open (the descriptors of a pod_network); exit; socket (one, unconnected); end
 */
#pragma once

#include "runtime/base/json.h"
#include "supervisor/process.h"

/* The warden's end of its socket. */
#define WARDEN_FD 3
#define MESSAGE_MAX_FDS PROCESS_MAX_FDS
/* A larger body travels in a file, which only those who trust the sender accept. */
#define MESSAGE_INLINE_MAX_BYTES (16 * 1024)

/* Empty when zeroed. It owns all that it holds. */
struct message {
    json_t *body;
    int fds[MESSAGE_MAX_FDS];
    size_t fd_count;
    bool has_lost_fds; /* on the way, for lack of room; a trusted sender's message fails instead */
};

void message_release(struct message *message);
bool message_is(const struct message *message, const char *kind);
/* Takes `fd`, and returns its position; or, given -1, returns that. */
int message_add_fd(struct message *message, int fd);
/* -1 unless `position` is an integer at which the message still has a descriptor. */
int message_take_fd(struct message *message, const json_t *position);

/* The body of an "end". `err` is NULL if all went well. */
json_t *message_end(const struct error *err);
/* Fails with the error that a body made by message_end holds, if any. */
int message_check(const json_t *body, struct error *err);

int message_socket_pair(int *near_fd, int *far_fd, struct error *err);
/*
 * `flags` is 0 or MSG_DONTWAIT, with which a full socket gives ERROR_UNAVAILABLE. It is no error
 * that the other end has gone: receiving shows that, after its last words.
 */
int message_send(int fd, const struct message *message, int flags, struct error *err);
/* Blocks. Gives 1; 0 once the other end has gone; or -1. */
int message_receive(int fd, bool is_trusted, struct message *out, struct error *err);
