#include "tests/support/expect.h"

#include "tests/support/test.h"

void expect_json(const json_t *value, const char *text, const char *file, int line)
{
    AUTO(json_release) json_t *wrapped = test_json("[%s]", text);
    AUTO(buf_release) struct buf actual = { 0 };

    if (json_equal(value, json_array_get(wrapped, 0)))
        return;
    json_append(&actual, value);
    fail_msg("%s:%d: got %s, expected %s", file, line, buf_text(&actual), text);
}
