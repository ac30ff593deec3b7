#include "runtime/log/log_line.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"

/* Twice the longest name, and small enough that the tags leave most of a line to the message. */
#define TAG_MAX_BYTES 128
#define TAG_PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._+"
#define CUT_MARK "..."

static const struct {
    const char *text, *json;
} level_names[LOG_LEVEL_COUNT] = {
    [LOG_LEVEL_DEBUG] = { "DEBUG", "debug" },
    [LOG_LEVEL_INFO] = { "INFO", "info" },
    [LOG_LEVEL_WARN] = { "WARN", "warn" },
    [LOG_LEVEL_ERROR] = { "ERROR", "error" },
};

static bool needs_backslash(char c, enum log_format format)
{
    return format == LOG_FORMAT_JSON && (c == '"' || c == '\\');
}

/* How many bytes of valid UTF-8, in whole characters, take up no more than `room` when written. */
static size_t length_that_fits(const char *text, size_t room, enum log_format format)
{
    size_t length = 0;

    for (size_t used = 0; text[length]; length++) {
        used += needs_backslash(text[length], format) ? 2 : 1;
        if (used > room)
            break;
    }
    while (((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

/*
 * JSON gets the same printable text as the text format, so that a tool which decodes a line and
 * shows its message is as safe as `tail`.
 */
static void append_cut(struct buf *out, const char *raw, size_t raw_length, size_t room,
                       enum log_format format)
{
    AUTO(buf_release) struct buf printable = { 0 };

    text_append_printable(&printable, raw, raw_length);

    const char *text = buf_text(&printable);
    size_t length = length_that_fits(text, room, format);
    bool cut = length < printable.length;
    if (cut)
        length = length_that_fits(text, room - strlen(CUT_MARK), format);

    uint8_t *start = buf_reserve(out, room), *to = start;
    for (size_t i = 0; i < length; i++) {
        if (needs_backslash(text[i], format))
            *to++ = '\\';
        *to++ = (uint8_t)text[i];
    }
    buf_commit(out, (size_t)(to - start));
    if (cut)
        buf_append_text(out, CUT_MARK);
}

/* With no space, "=" or ":" left in it, a value cannot pass for another tag or for the message. */
static void append_text_tag(struct buf *out, const char *lead, const char *value)
{
    if (!value)
        return;
    buf_append_text(out, lead);
    for (size_t i = 0; value[i] && i < TAG_MAX_BYTES; i++) {
        if (strchr(TAG_PLAIN, value[i]))
            buf_append(out, &value[i], 1);
        else
            buf_printf(out, "\\x%02x", (unsigned char)value[i]);
    }
    if (strnlen(value, TAG_MAX_BYTES + 1) > TAG_MAX_BYTES)
        buf_append_text(out, CUT_MARK);
}

static void append_text_head(struct buf *out, const struct log_event *event)
{
    buf_printf(out, "%s %-5s", timestamp_ms(event->wall_ms).text, level_names[event->level].text);
    append_text_tag(out, " ", event->tags->module);
    append_text_tag(out, " job=", event->tags->job);
    append_text_tag(out, " task=", event->tags->task);
    append_text_tag(out, " peer=", event->tags->peer);
    buf_append_text(out, ": ");
}

static void append_json_tag(struct buf *out, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(out, ",\"%s\":\"", key);
    append_cut(out, value, strnlen(value, TAG_MAX_BYTES + 1), TAG_MAX_BYTES, LOG_FORMAT_JSON);
    buf_append_text(out, "\"");
}

static void append_json_head(struct buf *out, const struct log_event *event)
{
    buf_printf(out, "{\"time\":\"%s\",\"level\":\"%s\"", timestamp_ms(event->wall_ms).text,
               level_names[event->level].json);
    append_json_tag(out, "module", event->tags->module);
    append_json_tag(out, "job", event->tags->job);
    append_json_tag(out, "task", event->tags->task);
    append_json_tag(out, "peer", event->tags->peer);
    buf_append_text(out, ",\"message\":\"");
}

void log_line_append(struct buf *out, enum log_format format, const struct log_event *event)
{
    const char *tail = format == LOG_FORMAT_JSON ? "\"}\n" : "\n";
    size_t start = out->length;

    if (format == LOG_FORMAT_JSON)
        append_json_head(out, event);
    else
        append_text_head(out, event);

    size_t room = LOG_LINE_MAX_BYTES - (out->length - start) - strlen(tail);
    append_cut(out, event->message, strnlen(event->message, LOG_LINE_MAX_BYTES), room, format);
    buf_append_text(out, tail);
}

void log_line_append_relayed(struct buf *out, const char *line, size_t length)
{
    append_cut(out, line, MIN(length, LOG_LINE_MAX_BYTES), LOG_LINE_MAX_BYTES - 1, LOG_FORMAT_TEXT);
    buf_append_text(out, "\n");
}

enum log_level log_level_parse(const char *name)
{
    enum log_level level = 0;

    while (level < LOG_LEVEL_COUNT && (!name || strcasecmp(name, level_names[level].json) != 0))
        level++;
    return level;
}

static json_t *parse_text_head(const char *line, size_t length)
{
    static const char *const leading[] = { "time", "level", "module" };
    const char *end = memmem(line, length, ": ", 2);
    AUTO(memory_release) char *words = xstrndup(line, end ? (size_t)(end - line) : 0);
    json_t *head = json_object();
    size_t count = 0;

    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        const char *key = count < ARRAY_SIZE(leading) ? leading[count] : strsep(&word, "=");

        if (word && *word) {
            json_set_text(head, key, word);
            count++;
        }
    }
    return head;
}

json_t *log_line_parse(const char *line, size_t length)
{
    AUTO(json_release) json_t *head = NULL;
    struct error ignored;

    if (length > 0 && *line == '{')
        (void)json_parse_own(line, length, &head, &ignored);
    else
        head = parse_text_head(line, length);
    if (!json_get_text(head, "time") ||
        log_level_parse(json_get_text(head, "level")) == LOG_LEVEL_COUNT)
        return NULL;
    return MOVE(head);
}
