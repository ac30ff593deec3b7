/* What a serving asks for: a CreateServingRequest. A "party" here is one entry of its `parties`. */
#pragma once

#include "runtime/resource/kinds.h"
#include "runtime/store/docs.h"

#define SERVING_MAX_PARTIES 32
/* Half of the indexes that a role has, since an update may run two versions in full. */
#define SERVING_MAX_REPLICAS 128
/* It becomes one environment variable, which Linux holds to 128 KiB. */
#define SERVING_CONFIG_MAX_BYTES (100 * 1024)
#define SERVING_SPEC_MAX_BYTES (256 * 1024)

/* As job_spec_parse. What Kuscia fails with the route's own code is ERROR_REFUSED. */
int serving_spec_parse(const json_t *request, json_t **out, struct error *err);
/* `spec`, changed by what an UpdateServingRequest gives. */
int serving_spec_update(const json_t *spec, const json_t *request, json_t **out, struct error *err);
/* Whether one could be an update of the other: who takes part, and under which names, is fixed. */
bool serving_specs_are_akin(const json_t *a, const json_t *b);

const char *party_domain(const json_t *party);
/* "" for none. */
const char *party_role(const json_t *party);
/* "DOMAIN/ROLE" */
struct part_id party_key(const json_t *party);

struct strategy {
    bool recreates;
    int64_t max_surge, max_unavailable;
};
/* For that many replicas. A surge is rounded up, the other down, and they are not both 0. */
struct strategy party_strategy(const json_t *party, int64_t count);

/* A copy of the app's template for the party, with the party's replicas and resources. */
int party_template(const json_t *party, const json_t *app, json_t **out, struct error *err);
