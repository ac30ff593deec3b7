/*
 * An app that the node's owner defines, which the API calls an AppImage. In its normalised form, a
 * template has `name`, `replicas`, one item in `containers` and perhaps `role`; the container has
 * `name`, `command`, `args`, `env`, `resources` and perhaps `working_dir`.
 */
#pragma once

#include "runtime/base/json.h"
#include "runtime/service/mesh.h"

#define APPS_MAX 500
#define APP_MAX_BYTES 65536
#define APP_MAX_TEMPLATES 32
#define APP_MAX_REPLICAS 256
#define APP_MAX_WORDS 1024 /* in `command`, and again in `args` */
#define APP_MAX_VARIABLES 256

/*
 * Checks a CreateAppImageRequest, and gives the body of its document: `definition` is the
 * normalised request, which parses to itself, and `digest` the SHA-256 of that with sorted keys.
 */
int app_image_parse(const json_t *request, json_t **out_body, struct error *err);

/*
 * The first template that lists the role; else the last that lists none; else, for a party without
 * a role (NULL or empty), the first. NULL if none fits.
 */
const json_t *app_image_template(const json_t *body, const char *role);

/* False for the image `host`. */
bool app_has_image(const json_t *body);
/* The ports of all its containers, in order, each with `name`, `protocol` and `scope`. */
json_t *app_template_ports(const json_t *template);
enum port_scope app_port_scope(const json_t *port);
/* For one replica: the sum of its containers' limits if each has one, else 0. */
int64_t app_template_cpu_limit_milli(const json_t *template);
int64_t app_template_memory_limit_bytes(const json_t *template);

const json_t *app_template_container(const json_t *template);
int64_t app_template_replicas(const json_t *template);
/* For one replica: the request, else the limit, else 0. */
int64_t app_template_cpu_milli(const json_t *template);
int64_t app_template_memory_bytes(const json_t *template);
