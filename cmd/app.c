#include "cmd/app_print.h"
#include "cmd/args.h"
#include "cmd/client.h"
#include "cmd/print.h"
#include "cmd/user_file.h"
#include "runtime/base/text.h"

static int run_add(struct args *args, struct error *err)
{
    AUTO(user_file_release) struct user_file file = { 0 };
    AUTO(json_release) json_t *app = NULL;

    if (user_file_load(&file, args_operand(args, 0), err) < 0)
        return -1;

    int result =
        client_call(args->client, "/api/v1/appimage/create", json_incref(file.body), &app, err);
    bool exists = result < 0 && err->code == ERROR_EXISTS;
    if (exists && !args_has(args, "replace"))
        return error_set(err, ERROR_EXISTS, "%s; --replace gives it a new definition",
                         err->message);
    if (exists)
        result =
            client_call(args->client, "/api/v1/appimage/update", json_incref(file.body), &app, err);
    if (result < 0)
        return user_file_blame(&file, err);
    print_warnings(app);
    print_line(stdout, "%s app %s.", exists ? "Replaced" : "Added",
               json_get_text(file.body, "name"));
    return 0;
}

const struct command app_add_command = {
    .name = "app add",
    .operands = "FILE|-",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Define an app, which says how to start an engine, from a JSON or YAML file",
    .options =
        (const struct option[]){
            { "replace", NULL, "give an existing app this definition" },
            { NULL },
        },
    .calls_node = true,
    .run = run_add,
};

static int run_ls(struct args *args, struct error *err)
{
    static const struct column columns[] = { { "APP", "name" },
                                             { "IMAGE", "image" },
                                             { "BUILT-IN", "built_in", "no" },
                                             { "ROLES", "roles" },
                                             { NULL } };
    AUTO(json_release) json_t *list = NULL;

    if (client_call(args->client, "/sotto/v1/app/list", NULL, &list, err) < 0)
        return -1;
    print_items(args, json_object_get(list, "items"), columns,
                "No apps yet. `sotto app add FILE` adds one.");
    return 0;
}

const struct command app_ls_command = {
    .name = "app ls",
    .summary = "List the apps",
    .options = (const struct option[]){ OPTION_JSON, { NULL } },
    .calls_node = true,
    .run = run_ls,
};

static int call_for_app(const struct args *args, const char *path, json_t **out, struct error *err)
{
    const char *name = args_operand(args, 0);

    if (name_check("app name", name, err) < 0)
        return -1;
    return client_call(args->client, path, json_pack("{ss}", "name", name), out, err);
}

static int run_show(struct args *args, struct error *err)
{
    AUTO(json_release) json_t *app = NULL;

    if (call_for_app(args, "/sotto/v1/app/show", &app, err) < 0)
        return -1;
    if (args_has(args, "json"))
        print_json(app);
    else
        app_print(args, app);
    return 0;
}

const struct command app_show_command = {
    .name = "app show",
    .operands = "APP",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show an app's definition and digest",
    .options = (const struct option[]){ OPTION_JSON, { NULL } },
    .calls_node = true,
    .run = run_show,
};

static int run_rm(struct args *args, struct error *err)
{
    if (call_for_app(args, "/api/v1/appimage/delete", NULL, err) < 0)
        return -1;
    print_line(stdout, "Removed app %s.", args_operand(args, 0));
    return 0;
}

const struct command app_rm_command = {
    .name = "app rm",
    .operands = "APP",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Remove an app",
    .calls_node = true,
    .run = run_rm,
};
