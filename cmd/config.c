#include <string.h>

#include "cmd/args.h"
#include "cmd/client.h"
#include "cmd/print.h"
#include "cmd/user_text.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "runtime/resource/config_value.h"
#include "runtime/resource/fields.h"

/* UTF-16 takes twice the room, and the node has the last word. */
#define VALUE_FILE_MAX_BYTES (2 * CONFIG_VALUE_MAX_BYTES + 2)

/* A password from `echo` or an editor has a line end that is no part of it; PEM needs its last. */
static int read_value(const char *path, json_t **out, struct error *err)
{
    bool is_stdin = text_equal(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    AUTO(buf_wipe) struct buf bytes = { 0 }, text = { 0 };

    if ((is_stdin ? fd_read_rest(STDIN_FILENO, name, VALUE_FILE_MAX_BYTES, &bytes, err)
                  : fs_read(path, VALUE_FILE_MAX_BYTES, &bytes, err)) < 0 ||
        user_text_decode(name, &bytes, &text, err) < 0) {
        err->code = ERROR_FAILED; /* a bad file is not wrong usage */
        return -1;
    }

    size_t first_line = strcspn(buf_text(&text), "\n");
    *out = json_stringn(buf_text(&text), first_line + 1 == text.length ? first_line : text.length);
    return 0;
}

static int run_set(struct args *args, struct error *err)
{
    const char *key = args_operand(args, 0), *given = args_operand(args, 1);
    const char *path = text_equal(given, "-") ? given : args_text(args, "file");
    json_t *value;

    if (config_key_check("key", key, err) < 0)
        return -1;
    if (!given == !args_has(args, "file"))
        return error_set(err, ERROR_INVALID, "give one of a VALUE, - for stdin, and --file");
    if (path && read_value(path, &value, err) < 0)
        return -1;
    if (!path && !(value = json_string(given)))
        return error_set(err, ERROR_INVALID, "the value is not UTF-8 text");
    if (client_call(args->client, "/api/v1/config/update",
                    json_pack("{s[{ss so}]}", "data", "key", key, "value", value), NULL, err) < 0)
        return -1;
    print_line(stdout, "Set %s.", key);
    return 0;
}

const struct command config_set_command = {
    .name = "config set",
    .operands = "KEY [VALUE|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Keep a value, encrypted, for the config templates of the apps that list its key",
    .options =
        (const struct option[]){
            { "file", "FILE", "read the value from a file; other users can see a command line" },
            { NULL },
        },
    .calls_node = true,
    .run = run_set,
};

static int run_ls(struct args *args, struct error *err)
{
    static const struct column columns[] = {
        { "KEY", "key" }, { "BYTES", "bytes" }, { "SET", "set_ms" }, { "APPS", "apps" }, { NULL }
    };
    AUTO(json_release) json_t *list = NULL;

    if (client_call(args->client, "/sotto/v1/config/list", NULL, &list, err) < 0)
        return -1;
    print_items(args, json_object_get(list, "items"), columns,
                "No config keys yet. `sotto config set KEY VALUE` adds one.");
    return 0;
}

const struct command config_ls_command = {
    .name = "config ls",
    .summary = "List the config keys and the apps that may see them, without the values",
    .options = (const struct option[]){ OPTION_JSON, { NULL } },
    .calls_node = true,
    .run = run_ls,
};

/* The route passes over a key that is not there, but a typing mistake must not leave a secret. */
static int run_rm(struct args *args, struct error *err)
{
    const char *key = args_operand(args, 0);
    AUTO(json_release) json_t *list = NULL;

    if (config_key_check("key", key, err) < 0 ||
        client_call(args->client, "/sotto/v1/config/list", NULL, &list, err) < 0)
        return -1;
    if (!field_find(json_object_get(list, "items"), "key", key))
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no config key %s; `sotto config ls` lists them", key);
    if (client_call(args->client, "/api/v1/config/delete", json_pack("{s[s]}", "keys", key), NULL,
                    err) < 0)
        return -1;
    print_line(stdout, "Removed %s.", key);
    return 0;
}

const struct command config_rm_command = {
    .name = "config rm",
    .operands = "KEY",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Remove a config key",
    .calls_node = true,
    .run = run_rm,
};
