/* Sockets, identities and a pattern of bytes, for tests of what moves data. */
#pragma once

#include "runtime/base/buf.h"
#include "runtime/tls/identity.h"

/* Non-blocking. From here on a write to a closed socket fails, as in the node, with no signal. */
void wire_pair(int fds[2]);
/* Appends what can be read now. False once the other side has closed. */
bool wire_read(int fd, struct buf *out);

/* Keeps its keys in a folder of that name below `parent`. */
struct identity *wire_identity(const char *parent, const char *name);

/* An endless text in which no lost, repeated or swapped piece can go unnoticed. */
void pattern_append(struct buf *out, size_t offset, size_t length);
bool pattern_matches(const uint8_t *bytes, size_t offset, size_t length);
