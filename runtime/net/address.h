#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

/* HOST:PORT, where HOST is a name, an IPv4 address or an IPv6 address in brackets. */
struct address {
    char host[254]; /* without brackets; empty when the address is unset */
    int port;
};

struct address_text {
    char text[272];
};

/* Port 0 is accepted: a listener takes it to mean any free port. */
int address_parse(const char *text, struct address *out, struct error *err);
/* As address_parse, for an address that another node will dial: no port 0, no wildcard. */
int address_parse_remote(const char *text, struct address *out, struct error *err);
struct address_text address_format(const struct address *address);

/* 0.0.0.0 or :: */
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);
