#include "runtime/net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/text.h"

static bool host_is_valid(const char *host, bool bracketed)
{
    struct in6_addr ignored;

    if (bracketed)
        return inet_pton(AF_INET6, host, &ignored) == 1;
    for (const char *c = host; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-._", *c))
            return false;
    return true;
}

int address_parse(const char *text, struct address *out, struct error *err)
{
    const char *colon = strrchr(text, ':');
    struct address address = { 0 };
    int64_t port;

    if (!colon || strstr(text, "://"))
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not HOST:PORT", text);

    bool bracketed = text[0] == '[' && colon - text >= 2 && colon[-1] == ']';
    size_t length = (size_t)(colon - text) - (bracketed ? 2 : 0);
    if (length >= sizeof address.host)
        return error_set(err, ERROR_INVALID, "the host of \"%.80s...\" is too long", text);
    memcpy(address.host, text + bracketed, length);
    if (!host_is_valid(address.host, bracketed))
        return error_set(err, ERROR_INVALID,
                         "\"%.80s\" is not a host name, an IPv4 address or [an IPv6 address]",
                         address.host);
    if (length == 0)
        text_copy(address.host, sizeof address.host, "0.0.0.0");
    if (text_parse_int(colon + 1, 0, 65535, &port, err) < 0)
        return error_prefix(err, "port");
    address.port = (int)port;
    *out = address;
    return 0;
}

int address_parse_remote(const char *text, struct address *out, struct error *err)
{
    struct address address;

    if (address_parse(text, &address, err) < 0)
        return -1;
    if (address.port == 0 || address_is_wildcard(&address))
        return error_set(err, ERROR_INVALID, "a peer cannot dial \"%.80s\"; name a host and a port",
                         text);
    *out = address;
    return 0;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;

    snprintf(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d",
             address->host, address->port);
    return out;
}

/* inet_aton takes the short forms, such as "0" and "127.1", that a name look-up takes too. */
bool address_is_wildcard(const struct address *address)
{
    struct in_addr v4;
    struct in6_addr v6;

    if (inet_aton(address->host, &v4))
        return v4.s_addr == INADDR_ANY;
    return inet_pton(AF_INET6, address->host, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6);
}

bool address_is_loopback(const struct address *address)
{
    struct in_addr v4;
    struct in6_addr v6;

    if (inet_aton(address->host, &v4))
        return ntohl(v4.s_addr) >> 24 == 127;
    if (inet_pton(AF_INET6, address->host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return text_equal(address->host, "localhost");
}
