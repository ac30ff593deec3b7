/* An image's name and tag, in the short form that Docker shows: `nginx:latest`. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

#define IMAGE_REPOSITORY_MAX_LENGTH 255
#define IMAGE_TAG_MAX_LENGTH 128

struct image_name {
    char text[IMAGE_REPOSITORY_MAX_LENGTH + IMAGE_TAG_MAX_LENGTH + 2];
    bool gave_registry; /* even the default one, which `text` leaves out */
};

/*
 * `name` is [REGISTRY/]PATH[:TAG]. A `tag` that is NULL or empty means the name's own, or else
 * "latest". Any error is ERROR_INVALID.
 */
int image_name_parse(const char *name, const char *tag, struct image_name *out, struct error *err);

/* Whether it is "sha256:" and 64 lower-case hexadecimal digits. False for NULL. */
bool image_digest_is_valid(const char *digest);
