#include "runtime/resource/task_log.h"

#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/resource/app_image.h"

struct part_id task_log_name(const json_t *assignment)
{
    struct part_id name;

    snprintf(name.text, sizeof name.text, "%s+%s+%d.log", json_get_text(assignment, "alias"),
             json_get_text_or(assignment, "role", ""), (int)json_get_int(assignment, "index"));
    return name;
}

json_t *task_log_parse(const char *name)
{
    AUTO(memory_release) char *copy = xstrdup(name);
    char *rest = copy;
    const char *alias = strsep(&rest, "+"), *role = strsep(&rest, "+"),
               *digits = strsep(&rest, ".");
    struct error ignored;
    int64_t index;

    if (!text_equal(rest, "log") || !name_is_valid(alias) || (*role && !name_is_valid(role)) ||
        text_parse_int(digits, 0, APP_MAX_REPLICAS, &index, &ignored) < 0)
        return NULL;
    return json_pack("{ss ss ss* sI}", "log", name, "task", alias, "role", *role ? role : NULL,
                     "index", (json_int_t)index);
}
