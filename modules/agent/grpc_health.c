#include "modules/agent/grpc_health.h"

#include <string.h>

#include "runtime/base/text.h"

#define FRAME_HEAD_BYTES 5 /* whether the message is compressed, then its length */
#define SERVING 1
#define GRPC_UNIMPLEMENTED 12

enum wire_type {
    VARINT = 0,
    FIXED_64 = 1,
    DELIMITED = 2,
    FIXED_32 = 5
};

/* Each message has one field, with the number 1: the service's name, or its status. */
#define FIRST_FIELD(type) (1 << 3 | (type))

static void append_varint(struct buf *out, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        buf_append_uint(out, value | 0x80, 1);
    buf_append_uint(out, value, 1);
}

void grpc_health_ask(struct buf *out, const char *service)
{
    AUTO(buf_release) struct buf message = { 0 };

    if (*service) {
        append_varint(&message, FIRST_FIELD(DELIMITED));
        append_varint(&message, strlen(service));
        buf_append_text(&message, service);
    }
    buf_append_uint(out, message.length, FRAME_HEAD_BYTES);
    buf_append(out, buf_data(&message), message.length);
}

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        *out |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80)
            return true;
    }
    return false;
}

/* Fields that a later version may add are skipped. */
static bool read_status(const uint8_t *at, const uint8_t *end, uint64_t *status)
{
    while (at < end) {
        uint64_t key, value = 0;

        if (!read_varint(&at, end, &key))
            return false;

        uint64_t type = key & 7;
        if (type == FIXED_64 || type == FIXED_32)
            value = type == FIXED_64 ? 8 : 4;
        else if ((type != VARINT && type != DELIMITED) || !read_varint(&at, end, &value))
            return false;
        if (type != VARINT && value > (uint64_t)(end - at))
            return false;
        if (type != VARINT)
            at += value;
        else if (key == FIRST_FIELD(VARINT))
            *status = value;
    }
    return true;
}

int grpc_health_judge(const struct buf *answer, const struct http_fields *trailers,
                      struct error *err)
{
    static const char *const names[] = { "UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN" };
    const char *text = http_fields_get(trailers, "grpc-status");
    const uint8_t *bytes = buf_data(answer);
    uint64_t status = 0;
    int64_t code;

    if (!text || text_parse_int(text, 0, INT32_MAX, &code, err) < 0)
        return error_set(err, ERROR_INVALID, "the answer has no grpc-status");
    if (code == GRPC_UNIMPLEMENTED)
        return error_set(err, ERROR_NOT_FOUND, "the server has no grpc.health.v1.Health service");
    if (code != 0)
        return error_set(err, ERROR_FAILED, "gRPC status %d", (int)code);
    if (answer->length < FRAME_HEAD_BYTES ||
        bytes_read_uint(bytes, FRAME_HEAD_BYTES) != answer->length - FRAME_HEAD_BYTES ||
        !read_status(bytes + FRAME_HEAD_BYTES, bytes + answer->length, &status))
        return error_set(err, ERROR_INVALID, "the answer is not one HealthCheckResponse");
    if (status != SERVING)
        return error_set(err, ERROR_UNAVAILABLE, "its health is %s",
                         names[status < ARRAY_SIZE(names) ? status : 0]);
    return 0;
}
