#include "supervisor/sandbox/charter.h"

#include <glob.h>
#include <string.h>

#include "runtime/base/text.h"

/* Of /etc, only what holds no secret: a node that runs as root could read all of it. */
static const char *const system_patterns[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
    "/etc/mime.types",
    "/etc/fonts",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/crypto-policies",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/python3*",
    "/etc/java*",
    "/etc/R",
    "/etc/nginx/mime.types",
    "/etc/nginx/proxy_params",
};

const char *path_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    while (length > 0 && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}

static const char *find_around(const json_t *folders, const char *path)
{
    JSON_FOREACH(folder, folders)
        if (path_within(path, json_string_value(folder)))
            return json_string_value(folder);
    return NULL;
}

bool charter_shows(const json_t *charter, const char *path)
{
    return find_around(json_object_get(charter, "system"), path) ||
           find_around(json_object_get(charter, "readable"), path) ||
           find_around(json_object_get(charter, "writable"), path);
}

static json_t *system_paths(void)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(system_patterns); i++) {
        glob_t found;

        if (glob(system_patterns[i], GLOB_NOMAGIC, NULL, &found) != 0)
            continue;
        for (size_t j = 0; j < found.gl_pathc; j++)
            json_array_append_new(paths, json_string(found.gl_pathv[j]));
        globfree(&found);
    }
    return paths;
}

static int resolve(const char *path, json_t **out, struct error *err)
{
    AUTO(memory_release) char *real = realpath(path, NULL);

    if (!real)
        return error_errno(err, "find %s", path);
    *out = json_string_nocheck(real);
    return 0;
}

/* A part of the root may be a link to another disk. */
static int list_hidden(const struct sandbox_spec *spec, json_t *hidden, struct error *err)
{
    const struct paths *paths = spec->paths;
    const char *const parts[] = { paths->root, paths->var,       paths->certs, paths->store,
                                  paths->data, paths->pending,   paths->work,  paths->images,
                                  paths->logs, paths->task_logs, paths->run,   spec->config->file };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO(json_release) json_t *real = NULL;

        if (!parts[i])
            continue;
        if (resolve(parts[i], &real, err) < 0) {
            if (err->code != ERROR_NOT_FOUND)
                return -1;
        } else if (!find_around(hidden, json_string_value(real))) {
            json_array_append(hidden, real);
        }
    }
    return 0;
}

/* Within a writable folder, one replica could swap a path for a link that the next then sees. */
static int check_listed(const json_t *charter, const char *path, bool is_writable,
                        struct error *err)
{
    AUTO(json_release) json_t *real = NULL;

    if (resolve(path, &real, err) < 0)
        return -1;

    const char *secret = find_around(json_object_get(charter, "hidden"), json_string_value(real));
    if (secret)
        return error_set(err, ERROR_INVALID, "%s would show apps the node's own %s", path, secret);
    if (text_equal(json_string_value(real), "/"))
        return error_set(err, ERROR_INVALID, "%s is the whole machine; name what apps need", path);
    JSON_FOREACH(item, json_object_get(charter, "writable")) {
        const char *other = json_string_value(item);
        AUTO(memory_release) char *other_real = realpath(other, NULL);

        if (!(is_writable && text_equal(path, other)) &&
            (path_within(path, other) ||
             (other_real && path_within(json_string_value(real), other_real))))
            return error_set(err, ERROR_INVALID, "%s lies within %s, which apps may write", path,
                             other);
    }
    return 0;
}

int charter_new(const struct sandbox_spec *spec, json_t **out, struct error *err)
{
    const struct config *config = spec->config;
    bool is_chosen = config->sandbox_level != SANDBOX_UNSET;
    AUTO(json_release) json_t *hidden = json_array();
    AUTO(json_release) json_t *stage = NULL;
    AUTO(json_release) json_t *work = NULL;

    if (list_hidden(spec, hidden, err) < 0 || resolve(spec->paths->run, &stage, err) < 0 ||
        resolve(spec->paths->work, &work, err) < 0)
        return -1;

    AUTO(json_release)
    json_t *charter = json_pack(
        "{ss ss* sb ss ss so sO sO sO sO sO sI sI si}", "is", "charter", "level",
        is_chosen ? sandbox_level_name(config->sandbox_level) : NULL, "chosen", is_chosen,
        "require", sandbox_level_name(config->sandbox_require), "runtime",
        config->runtime == RUNTIME_RUNC ? "runc" : "sotto", "system", system_paths(), "readable",
        config->sandbox_read_only, "writable", config->sandbox_writable, "hidden", hidden, "stage",
        stage, "work", work, "log_max_bytes", (json_int_t)config->task_log_max_mb << 20,
        "max_processes", (json_int_t)config->sandbox_max_processes, "oom_score", spec->oom_score);

    JSON_FOREACH(path, config->sandbox_read_only)
        if (check_listed(charter, json_string_value(path), false, err) < 0)
            return error_set(err, ERROR_INVALID, "sandbox.readOnly: %s", err->message);
    JSON_FOREACH(path, config->sandbox_writable)
        if (check_listed(charter, json_string_value(path), true, err) < 0)
            return error_set(err, ERROR_INVALID, "sandbox.writable: %s", err->message);
    *out = MOVE(charter);
    return 0;
}
