#include "modules/gateway/cord.h"

#include <assert.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define HEADER_BYTES 3

struct cord {
    struct h2_stream *stream;
    const struct cord_events *events;
    void *arg;
    struct buf input;
};

/* Every frame is used or dropped at once, so the other side is never held back. */
static void on_data(void *arg, const uint8_t *bytes, size_t length)
{
    struct cord *cord = arg;

    buf_append(&cord->input, bytes, length);
    h2_consume(cord->stream, length);
    while (cord->input.length >= HEADER_BYTES) {
        const uint8_t *frame = buf_data(&cord->input);
        size_t body_length = bytes_read_uint(frame + 1, 2);

        if (body_length > cord->input.length - HEADER_BYTES)
            return;
        if (!cord->events->on_frame(cord->arg, frame[0], frame + HEADER_BYTES, body_length)) {
            cord->events->on_close(cord->arg);
            return;
        }
        buf_consume(&cord->input, HEADER_BYTES + body_length);
    }
    buf_trim(&cord->input);
}

static void on_end(void *arg)
{
    struct cord *cord = arg;

    cord->events->on_close(cord->arg);
}

static void on_close(void *arg, UNUSED const struct error *err)
{
    on_end(arg);
}

static void on_response(void *arg, int status)
{
    if (status != 200)
        on_end(arg);
}

struct cord *cord_new(struct h2_stream *stream, const struct cord_events *events, void *arg)
{
    static const struct h2_stream_events stream_events = {
        .on_response = on_response, .on_data = on_data, .on_end = on_end, .on_close = on_close
    };
    struct cord *cord = NEW(struct cord);

    *cord = (struct cord){ .stream = stream, .events = events, .arg = arg };
    h2_listen(stream, &stream_events, cord);
    return cord;
}

void cord_free(struct cord *cord)
{
    if (!cord)
        return;
    h2_stream_free(cord->stream);
    buf_release(&cord->input);
    free(cord);
}

void cord_send(struct cord *cord, enum cord_frame type, const void *bytes, size_t length)
{
    uint8_t header[HEADER_BYTES] = { (uint8_t)type, (uint8_t)(length >> 8), (uint8_t)length };

    assert(length <= UINT16_MAX);
    h2_write(cord->stream, header, sizeof header);
    h2_write(cord->stream, bytes, length);
}

void cord_send_json(struct cord *cord, enum cord_frame type, const json_t *value)
{
    AUTO(buf_release) struct buf text = { 0 };

    json_append(&text, value);
    cord_send(cord, type, buf_data(&text), text.length);
}

void cord_send_packet(struct cord *cord, const struct packet *packet)
{
    if (h2_unsent(cord->stream) < CORD_UNSENT_MAX_BYTES)
        cord_send(cord, CORD_PACKET, packet->bytes, packet->length);
}

void cord_send_verdict(struct cord *cord, const struct error *why_not)
{
    const char *state = !why_not                             ? "joined"
                        : why_not->code == ERROR_UNAVAILABLE ? "waiting"
                        : why_not->code == ERROR_NOT_FOUND   ? "over"
                                                             : "refused";
    AUTO(json_release)
    json_t *verdict =
        json_pack("{ss so*}", "state", state, "text", json_text(why_not ? why_not->message : NULL));

    cord_send_json(cord, CORD_VERDICT, verdict);
}

int cord_read_verdict(const uint8_t *bytes, size_t length, struct error *err)
{
    AUTO(json_release) json_t *verdict = NULL;

    if (json_parse(bytes, length, &verdict, err) < 0)
        return error_set(err, ERROR_REFUSED, "the home's verdict is malformed");

    const char *state = json_get_text(verdict, "state");
    if (text_equal(state, "joined"))
        return 0;
    return error_set(err,
                     text_equal(state, "waiting") ? ERROR_UNAVAILABLE
                     : text_equal(state, "over")  ? ERROR_NOT_FOUND
                                                  : ERROR_REFUSED,
                     "%s", json_get_text_or(verdict, "text", "the home gives no reason"));
}
