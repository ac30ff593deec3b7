#include "supervisor/sandbox/oci_config.h"

#include <assert.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/filter.h"
#include "supervisor/sandbox/rulebook.h"
#include "supervisor/sandbox/view.h"

static const char *const comparisons[_SCMP_CMP_MAX] = {
    [SCMP_CMP_NE] = "SCMP_CMP_NE",
    [SCMP_CMP_LT] = "SCMP_CMP_LT",
    [SCMP_CMP_LE] = "SCMP_CMP_LE",
    [SCMP_CMP_EQ] = "SCMP_CMP_EQ",
    [SCMP_CMP_GE] = "SCMP_CMP_GE",
    [SCMP_CMP_GT] = "SCMP_CMP_GT",
    [SCMP_CMP_MASKED_EQ] = "SCMP_CMP_MASKED_EQ",
};

static void add_rule(void *rules, const struct rule *rule)
{
    AUTO(memory_release) char *calls = xstrdup(rule->calls);
    json_t *names = json_array(), *conditions = json_array();
    uint32_t number = rule->action - SCMP_ACT_ERRNO(0);

    assert(rule->action == SCMP_ACT_ERRNO(number));
    for (char *rest = calls, *name; (name = strsep(&rest, " "));)
        json_array_append_new(names, json_string(name));
    for (size_t i = 0; i < ARRAY_SIZE(rule->when) && rule->when[i].op; i++) {
        const struct scmp_arg_cmp *when = &rule->when[i];

        json_array_append_new(conditions,
                              json_pack("{si ss sI sI}", "index", (int)when->arg, "op",
                                        comparisons[when->op], "value", (json_int_t)when->datum_a,
                                        "valueTwo", (json_int_t)when->datum_b));
    }
    json_array_append_new(rules, json_pack("{so so ss si}", "names", names, "args", conditions,
                                           "action", "SCMP_ACT_ERRNO", "errnoRet", (int)number));
}

static json_t *linux_part(void)
{
    json_t *mapping = json_pack("[{si si si}]", "containerID", 0, "hostID", VIEW_ID, "size", 1);
    json_t *rules = json_array();

    filter_list_rules(&(struct filter_spec){ 0 }, &(struct rule_sink){ add_rule, rules });
    return json_pack("{s[{ss}{ss}{ss}] sO so s{ss so}}", "namespaces", "type", "user", "type",
                     "mount", "type", "cgroup", "uidMappings", mapping, "gidMappings", mapping,
                     "seccomp", "defaultAction", "SCMP_ACT_ALLOW", "syscalls", rules);
}

static json_t *array_of(char *const *vector)
{
    json_t *array = json_array();

    for (; *vector; vector++)
        json_array_append_new(array, json_string_nocheck(*vector));
    return array;
}

static json_t *process_part(const struct process_spec *process)
{
    return json_pack("{so so ss s{si si} s{} sb}", "args", array_of(process->argv), "env",
                     array_of(process->envp), "cwd", process->folder, "user", "uid", 0, "gid", 0,
                     "capabilities", "noNewPrivileges", true);
}

json_t *oci_config_new(const char *root, const struct process_spec *process)
{
    /* Given a /dev, a runtime adds no devices of its own. */
    json_t *devices = json_pack("{ss ss so s[s]}", "destination", "/dev", "type", "bind", "source",
                                json_sprintf("%s/dev", root), "options", "rbind");

    return json_pack("{ss s{ss} s[o] so so}", "ociVersion", "1.0.2", "root", "path", root, "mounts",
                     devices, "process", process_part(process), "linux", linux_part());
}
