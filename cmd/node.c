#include "cmd/node.h"

#include "cmd/args.h"
#include "cmd/client.h"
#include "cmd/print.h"
#include "runtime/base/alloc.h"
#include "runtime/base/quantity.h"
#include "runtime/base/text.h"

#define MEBIBYTE (INT64_C(1) << 20)

/* A host's memory is no round number, and in its exact unit is hard to read. */
static struct quantity_text format_memory(int64_t bytes)
{
    return quantity_format_bytes(bytes > MEBIBYTE ? bytes - bytes % MEBIBYTE : bytes);
}

static void set_share(json_t *object, const char *key, const char *used, const char *whole)
{
    AUTO(memory_release) char *words = xasprintf("%s of %s", used, whole);

    json_set_text(object, key, words);
}

json_t *capacity_in_words(const json_t *capacity)
{
    json_t *copy = json_deep_copy(capacity);

    if (json_get_bool(copy, "draining") && text_equal(json_get_text(copy, "state"), "up"))
        json_set_text(copy, "state", "draining");
    set_share(copy, "cpu", quantity_format_milli(json_get_int(capacity, "cpu_milli_used")).text,
              quantity_format_milli(json_get_int(capacity, "cpu_milli")).text);
    set_share(copy, "memory", format_memory(json_get_int(capacity, "memory_bytes_used")).text,
              format_memory(json_get_int(capacity, "memory_bytes")).text);
    set_share(copy, "replicas", format_count(json_get_int(capacity, "replicas_used")).text,
              format_count(json_get_int(capacity, "replicas")).text);
    return copy;
}

static bool has_links(const json_t *nodes)
{
    JSON_FOREACH(node, nodes)
        if (json_object_get(node, "link"))
            return true;
    return false;
}

static int run_ls(struct args *args, struct error *err)
{
    enum {
        LINK_COLUMNS = 3
    }; /* the last ones */
    struct column columns[] = {
        { "NODE", "node" }, { "DOMAIN", "domain" },     { "HOME", "home", "no" },
        { "HOST", "host" }, { "STATE", "state" },       { "SINCE", "since_ms" },
        { "CPU", "cpu" },   { "MEMORY", "memory" },     { "REPLICAS", "replicas" },
        { "LINK", "link" }, { "ADMITTED", "admitted" }, { "FINGERPRINT", "fingerprint" },
        { NULL },
    };
    const char *domain = args_text(args, "domain");
    AUTO(json_release) json_t *list = NULL;
    AUTO(json_release) json_t *rows = json_array();

    if ((domain && name_check_domain(domain, err) < 0) ||
        client_call(args->client, "/sotto/v1/node/list", json_pack("{ss*}", "domain", domain),
                    &list, err) < 0)
        return -1;
    JSON_FOREACH(node, json_object_get(list, "items"))
        json_array_append_new(rows,
                              args_has(args, "json") ? json_incref(node) : capacity_in_words(node));
    if (!has_links(rows))
        columns[ARRAY_SIZE(columns) - 1 - LINK_COLUMNS].title = NULL;
    print_items(args, rows, columns,
                "No machines. On a master, `sotto peer invite DOMAIN --lite` invites one.");
    return 0;
}

const struct command node_ls_command = {
    .name = "node ls",
    .summary = "List the machines that run engines, and how much of each is in use",
    .options =
        (const struct option[]){
            { "domain", "DOMAIN", "only this domain's machines" },
            OPTION_JSON,
            { NULL },
        },
    .calls_node = true,
    .run = run_ls,
};

static int run_rm(struct args *args, struct error *err)
{
    const char *node = args_operand(args, 0);

    if (client_call(args->client, "/sotto/v1/node/remove",
                    json_pack("{so}", "node", json_text(node)), NULL, err) < 0)
        return -1;
    print_line(stdout, "Removed node %s.", node);
    return 0;
}

const struct command node_rm_command = {
    .name = "node rm",
    .operands = "NODE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Remove a machine from its domain",
    .calls_node = true,
    .run = run_rm,
};

static int run_admit(struct args *args, struct error *err)
{
    const char *node = args_operand(args, 0);
    AUTO(json_release) json_t *admitted = NULL;

    if (client_call(args->client, "/sotto/v1/node/admit",
                    json_pack("{so so*}", "node", json_text(node), "fingerprint",
                              json_text(args_text(args, "fingerprint"))),
                    &admitted, err) < 0)
        return -1;
    print_line(stdout, "Admitted %s, with the key fingerprint %s.", node,
               json_get_text_or(admitted, "fingerprint", ""));
    if (!args_has(args, "fingerprint"))
        print_line(stdout, "Compare it with what `sotto status` shows on that machine.");
    return 0;
}

const struct command node_admit_command = {
    .name = "node admit",
    .operands = "NODE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "On a home: let a worker's replicas join tasks that use this domain's tables",
    .options =
        (const struct option[]){
            { "fingerprint", "HEX", "only if its key is this one, from `sotto status` there" },
            { NULL },
        },
    .calls_node = true,
    .run = run_admit,
};

static int run_revoke(struct args *args, struct error *err)
{
    const char *node = args_operand(args, 0);

    if (client_call(args->client, "/sotto/v1/node/revoke",
                    json_pack("{so}", "node", json_text(node)), NULL, err) < 0)
        return -1;
    print_line(stdout, "%s is not admitted any more.", node);
    return 0;
}

const struct command node_revoke_command = {
    .name = "node revoke",
    .operands = "NODE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Withdraw a worker's admission, also from tasks that are running",
    .calls_node = true,
    .run = run_revoke,
};
