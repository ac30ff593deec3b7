#include "runtime/resource/image_name.h"

#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"

#define LOWER_ALNUM "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALNUM LOWER_ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* What follows the registry, or all of a name that has none. */
static const char *path_of(const char *name)
{
    size_t length = strcspn(name, "/");

    if (name[length] && (strcspn(name, ".:") < length || text_starts_with(name, "localhost/")))
        return name + length + 1;
    return name;
}

/* Words of letters and digits, with separators between them and at most one "/" at a time. */
static bool path_is_valid(const char *path)
{
    for (;;) {
        size_t word = strspn(path, LOWER_ALNUM);

        path += word;
        if (!word || !*path)
            return word > 0;
        path += *path == '/' ? 1 : strspn(path, "._-");
    }
}

/* Drops the default registry and its "library/", unless the rest would then name another image. */
static const char *shortened(const char *repository)
{
    const char *path = path_of(repository);

    if (text_starts_with(repository, "index.docker.io/"))
        repository += strlen("index.");
    if ((path != repository && !text_starts_with(repository, "docker.io/")) ||
        path_of(path) != path)
        return repository;
    if (text_starts_with(path, "library/") && !strchr(path + strlen("library/"), '/'))
        return path + strlen("library/");
    return path;
}

int image_name_parse(const char *name, const char *tag, struct image_name *out, struct error *err)
{
    AUTO(memory_release) char *repository = xstrdup(name ? name : "");
    const char *path = path_of(repository);
    size_t registry_length = (size_t)(path - repository);
    char *colon = strchr(repository + registry_length, ':');

    if (strchr(repository, '@'))
        return error_set(err, ERROR_INVALID,
                         "image name \"%.80s\" holds a digest; an app pins one with image.id",
                         name);
    if (colon && tag && *tag)
        return error_set(err, ERROR_INVALID, "image name \"%.80s\" has a tag already", name);
    if (colon) {
        *colon = '\0';
        tag = colon + 1;
    } else if (!tag || !*tag) {
        tag = "latest";
    }
    if (strlen(repository) > IMAGE_REPOSITORY_MAX_LENGTH || !path_is_valid(path) ||
        strspn(repository, ALNUM ".-:[]") + 1 < registry_length)
        return error_set(err, ERROR_INVALID,
                         "image name \"%.80s\" must be [REGISTRY/]PATH[:TAG], where PATH has "
                         "lower-case letters and digits, with \"/\", \".\", \"_\" or \"-\" between",
                         name ? name : "");
    if (strlen(tag) > IMAGE_TAG_MAX_LENGTH || !consists_of(tag, ALNUM "_.-") || strchr(".-", *tag))
        return error_set(err, ERROR_INVALID,
                         "image tag \"%.80s\" must be 1 to %d letters, digits, \"_\", \".\" and "
                         "\"-\", and start with neither of the last two",
                         tag, IMAGE_TAG_MAX_LENGTH);
    snprintf(out->text, sizeof out->text, "%s:%s", shortened(repository), tag);
    out->gave_registry = registry_length > 0;
    return 0;
}

bool image_digest_is_valid(const char *digest)
{
    return digest && text_starts_with(digest, "sha256:") &&
           hex_is_valid(digest + strlen("sha256:"), 32);
}
