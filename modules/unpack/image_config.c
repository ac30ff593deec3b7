#include "modules/unpack/image_config.h"

#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/resource/fields.h"

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#elif defined(__riscv) && __riscv_xlen == 64
#define ARCHITECTURE "riscv64"
#elif defined(__loongarch64)
#define ARCHITECTURE "loong64"
#elif defined(__i386__)
#define ARCHITECTURE "386"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#else
#define ARCHITECTURE "other"
#endif

const char image_own_platform[] = "linux/" ARCHITECTURE;

struct platform image_platform(const json_t *object)
{
    struct platform platform;

    snprintf(platform.text, sizeof platform.text, "%.30s/%.30s",
             json_get_text_or(object, "os", "unknown"),
             json_get_text_or(object, "architecture", "unknown"));
    return platform;
}

/* One that is left out is empty. */
static int words_of(const json_t *settings, const char *key, json_t **out, struct error *err)
{
    json_t *words = json_object_get(settings, key);
    bool valid = field_is_unset(words) || json_is_array(words);

    JSON_FOREACH(word, words)
        valid &= json_is_string(word);
    if (!valid)
        return error_set(err, ERROR_INVALID, "%s must be a list of strings", key);
    *out = json_is_array(words) ? json_incref(words) : json_array();
    return 0;
}

static json_t *variables_of(const json_t *assignments)
{
    json_t *variables = json_object();

    JSON_FOREACH(assignment, assignments) {
        const char *text = json_string_value(assignment), *equals = strchr(text, '=');

        if (equals && equals > text)
            json_object_setn_new(variables, text, (size_t)(equals - text), json_string(equals + 1));
    }
    return variables;
}

int image_config_parse(const json_t *config, json_t **out, struct error *err)
{
    const json_t *settings = json_object_get(config, "config");
    const char *folder = json_get_text_or(settings, "WorkingDir", "");
    AUTO(json_release) json_t *entrypoint = NULL;
    AUTO(json_release) json_t *command = NULL;
    AUTO(json_release) json_t *assignments = NULL;

    if (words_of(settings, "Entrypoint", &entrypoint, err) < 0 ||
        words_of(settings, "Cmd", &command, err) < 0 ||
        words_of(settings, "Env", &assignments, err) < 0)
        return -1;

    AUTO(json_release)
    json_t *parsed = json_pack("{sO sO so}", "entrypoint", entrypoint, "command", command, "env",
                               variables_of(assignments));
    if (*folder)
        json_object_set_new(parsed, "working_dir",
                            json_sprintf("%s%s", *folder == '/' ? "" : "/", folder));
    if (json_dumpb(parsed, NULL, 0, JSON_COMPACT) > IMAGE_CONFIG_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "its command and environment are larger than %d bytes",
                         IMAGE_CONFIG_MAX_BYTES);
    *out = MOVE(parsed);
    return 0;
}
