/* What we use of an image's configuration. */
#pragma once

#include "runtime/base/json.h"

#define IMAGE_CONFIG_MAX_BYTES 65536 /* of its command and environment */

/* This build's, in Go's words, as in "linux/amd64". */
extern const char image_own_platform[];

struct platform {
    char text[64];
};
/* Of a configuration or of a descriptor's `platform`. */
struct platform image_platform(const json_t *object);

/* Gives `entrypoint`, `command`, `env` and perhaps `working_dir`, as in an image's document. */
int image_config_parse(const json_t *config, json_t **out, struct error *err);
