/* Text and JSON as Go's standard library has them, which engines written for Kuscia expect. */
#pragma once

#include "runtime/base/json.h"

/* As strconv.Quote, without the outer quotes. */
void go_append_escaped(struct buf *out, const char *text, size_t length);
/* As json.Marshal: compact, with sorted keys. But a 64-bit integer keeps all its digits. */
void go_append_json(struct buf *out, const json_t *value);
/* NULL unless the text is an object or an array. Of repeated keys, the last counts. */
json_t *go_parse_json(const char *text, size_t length);
