/* The answers that we give ourselves, in a backend's place. */
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/http/leg.h"

static const char *grpc_status_of(int status)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {
        { 400, "3" },  /* INVALID_ARGUMENT */
        { 401, "16" }, /* UNAUTHENTICATED */
        { 403, "7" },  /* PERMISSION_DENIED */
        { 404, "12" }, /* UNIMPLEMENTED */
        { 405, "12" }, /* UNIMPLEMENTED */
        { 407, "16" }, /* UNAUTHENTICATED */
        { 413, "8" },  /* RESOURCE_EXHAUSTED */
        { 429, "14" }, /* UNAVAILABLE */
        { 502, "14" }, /* UNAVAILABLE */
        { 503, "14" }, /* UNAVAILABLE */
        { 504, "14" }, /* UNAVAILABLE */
    };

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return "2"; /* UNKNOWN */
}

void grpc_fields_add_status(struct http_fields *fields, int status, const char *text)
{
    AUTO(buf_release) struct buf message = { 0 };

    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '%')
            buf_printf(&message, "%%%02X", *at);
        else
            buf_append(&message, at, 1);
    http_fields_add(fields, "grpc-status", grpc_status_of(status));
    http_fields_add(fields, "grpc-message", buf_text(&message));
}

void leg_answer(struct leg *leg, int status, const char *text)
{
    AUTO(http_head_release) struct http_head head = { .status = status, .is_last = true };
    AUTO(buf_release) struct buf line = { 0 };

    if (http_head_is_grpc(leg_request(leg))) {
        head.status = 200;
        http_fields_add(&head.fields, "content-type", "application/grpc");
        grpc_fields_add_status(&head.fields, status, text);
    } else if (*text) {
        text_append_printable(&line, text, strlen(text));
        buf_append_text(&line, "\n");
        head = (struct http_head){ .status = status, .length = line.length, .has_length = true };
        http_fields_add(&head.fields, "content-type", "text/plain; charset=utf-8");
    }
    if (head.status == 407)
        http_fields_add(&head.fields, "proxy-authenticate", HTTP_PROXY_CHALLENGE);
    leg_respond(leg, &head);
    leg_write(leg, buf_data(&line), line.length);
    leg_end(leg, NULL);
    leg_free(leg);
}
