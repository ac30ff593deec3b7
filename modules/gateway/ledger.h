/* The arithmetic that lets a byte stream outlive its connection. Offsets count from its start. */
#pragma once

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

/* A zeroed struct is a new stream. */
struct ledger {
    struct buf kept; /* from `acknowledged` on, in case it must be sent again; append to it */
    uint64_t acknowledged;
    uint64_t sent; /* on the present connection */
    uint64_t received;
};

/* Takes up to `max` bytes that are due to be sent. `*bytes` is valid until the ledger changes. */
size_t ledger_take(struct ledger *ledger, size_t max, uint64_t *offset, const uint8_t **bytes);
/* The other side has everything before `offset`. */
int ledger_acknowledge(struct ledger *ledger, uint64_t offset, struct error *err);
/* As ledger_acknowledge, on a new connection: sending goes on from `offset`. */
int ledger_rewind(struct ledger *ledger, uint64_t offset, struct error *err);
/* Counts bytes that have arrived. A gap or a repeat is an error. */
int ledger_receive(struct ledger *ledger, uint64_t offset, size_t length, struct error *err);
