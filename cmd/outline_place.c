#include "cmd/outline_place.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define UNKNOWN_FIELD "unknown field \""

/* Moves `*at` to the child that the text names up to one of `stops`, and `*text` past that name. */
static bool descend(const struct entry **at, const char **text, const char *stops)
{
    AUTO(memory_release) char *key = xstrndup(*text, strcspn(*text, stops));
    const struct entry *child = map_get(&(*at)->children, key);

    if (!child)
        return false;
    *at = child;
    *text += strlen(key);
    return true;
}

/* Follows as much of the leading path as the file has, and returns the rest of the message. */
static const char *follow_path(const struct entry **at, const char *text)
{
    while (descend(at, &text, "[: ")) {
        while (*text == '[') {
            text++;
            if (!descend(at, &text, "]") || !*text)
                return "";
            text++;
        }
        if (!text_starts_with(text, ": "))
            break;
        text += 2;
    }
    return text;
}

/* Counts the entries below `entry` that hold `text`. `*out` is the last of them. */
/* NOLINTNEXTLINE(misc-no-recursion): OUTLINE_MAX_DEPTH bounds it */
static size_t find_text(const struct entry *entry, const char *text, const struct entry **out)
{
    size_t count = text_equal(entry->text, text);

    if (count)
        *out = entry;
    MAP_FOREACH(member, &entry->children)
        count += find_text(member->value, text, out);
    return count;
}

const struct entry *outline_place(const struct outline *outline, const char *message)
{
    const struct entry *at = outline->root, *holder = NULL;
    const char *rest = follow_path(&at, message), *quote = strchr(rest, '"');

    if (text_starts_with(rest, UNKNOWN_FIELD)) {
        rest += strlen(UNKNOWN_FIELD);
        descend(&at, &rest, "\"");
    } else if (quote) {
        /* As in `dependency "x" is no task's alias`, which names a value and not its key. */
        AUTO(memory_release) char *value = xstrndup(quote + 1, strcspn(quote + 1, "\""));

        if (find_text(at, value, &holder) == 1)
            at = holder;
    }
    return at == outline->root ? NULL : at;
}
