#include "runtime/http/h2_fields.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

/* Four pseudo-fields, TE and Content-Length. */
#define MEMBER_FIELDS_MAX 6

static void begin(struct h2_fields *list, size_t room)
{
    list->items = xreallocarray(NULL, room, sizeof *list->items);
    list->count = 0;
}

static void add(struct h2_fields *list, const char *name, const char *value)
{
    list->items[list->count++] =
        (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

static void add_end_to_end(struct h2_fields *list, const struct http_fields *fields)
{
    HTTP_FOREACH(field, fields)
        if (!http_field_is_hop_by_hop(&field))
            add(list, field.name, field.value);
}

static void add_request_line(struct h2_fields *list, const struct http_head *request)
{
    add(list, ":method", request->method);
    add(list, ":authority", http_request_host(request));
    if (*request->path) {
        add(list, ":scheme", "http");
        add(list, ":path", request->path);
    }
    if (request->wants_trailers)
        add(list, "te", "trailers");
}

void h2_fields_of_head(struct h2_fields *list, const struct http_head *head)
{
    begin(list, MEMBER_FIELDS_MAX + head->fields.count);
    if (head->status) {
        snprintf(list->status, sizeof list->status, "%d", head->status);
        add(list, ":status", list->status);
    } else {
        add_request_line(list, head);
    }
    if (head->has_length) {
        snprintf(list->length, sizeof list->length, "%" PRIu64, head->length);
        add(list, "content-length", list->length);
    }
    add_end_to_end(list, &head->fields);
}

void h2_fields_of_trailers(struct h2_fields *list, const struct http_fields *trailers)
{
    begin(list, trailers->count);
    add_end_to_end(list, trailers);
}

void h2_fields_release(struct h2_fields *list)
{
    free(MOVE(list->items));
}

static int take_text(char *to, size_t size, const struct http_field *field, struct error *err)
{
    if (field->value_length >= size)
        return error_set(err, ERROR_LIMIT, "%s is too long", field->name);
    text_copy(to, size, field->value);
    return 0;
}

int h2_fields_take(struct http_head *head, const struct http_field *field, struct error *err)
{
    int64_t status;

    if (*field->name != ':')
        return http_head_take(head, field, err);
    if (text_equal(field->name, ":method"))
        return take_text(head->method, sizeof head->method, field, err);
    if (text_equal(field->name, ":authority"))
        return take_text(head->authority, sizeof head->authority, field, err);
    if (text_equal(field->name, ":path") && !head->path) {
        if (field->value_length > HTTP_PATH_MAX_BYTES)
            return error_set(err, ERROR_LIMIT, ":path is too long");
        head->path = xstrdup(field->value);
    } else if (text_equal(field->name, ":status")) {
        if (text_parse_int(field->value, 100, 999, &status, err) < 0)
            return -1;
        head->status = (int)status;
    }
    return 0;
}
