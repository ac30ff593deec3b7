#include "tests/support/test.h"

#include <stdio.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

struct loop *test_loop(void)
{
    struct loop *loop = NULL;
    struct error err;

    assert_ok(loop_new(&loop, &err));
    return loop;
}

char *test_folder(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = xasprintf("%s/sotto-test-XXXXXX", parent && *parent ? parent : "/tmp");

    assert_non_null(mkdtemp(folder));
    return folder;
}

void test_folder_release(char **folder)
{
    struct error err;

    if (*folder)
        assert_ok(fs_remove_tree(*folder, &err));
    memory_release(folder);
}

json_t *test_json(const char *format, ...)
{
    char text[8192];
    va_list arguments;
    json_t *value = NULL;
    struct error err;

    va_start(arguments, format);
    assert_in_range(vsnprintf(text, sizeof text, format, arguments), 0, sizeof text - 1);
    va_end(arguments);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    assert_ok(json_parse(text, strlen(text), &value, &err));
    return value;
}

uint32_t test_random(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*seed >> 32) * bound >> 32);
}

static void on_answer(void *arg, json_t *result, const struct error *err)
{
    struct answer *answer = arg;

    answer->came = true;
    answer->failed = err != NULL;
    answer->result = json_incref(result);
    if (err)
        answer->err = *err;
}

struct reply *answer_expect(struct answer *answer, struct loop *loop)
{
    answer_release(answer);
    return call_begin(&answer->call, loop, on_answer, answer);
}

void answer_release(struct answer *answer)
{
    call_cancel(&answer->call);
    json_decref(answer->result);
    *answer = (struct answer){ 0 };
}
