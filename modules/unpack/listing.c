#include "modules/unpack/listing.h"

#include <string.h>

#include "modules/unpack/image_config.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/resource/image_name.h"

static const char *const index_types[] = {
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
};
static const char *const manifest_types[] = {
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
};
static const char *const config_types[] = {
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
};
#define HAS_TYPE(descriptor, types) \
    (text_index(json_get_text(descriptor, "mediaType"), types, ARRAY_SIZE(types)) >= 0)

struct listing {
    const struct spool *spool;
    json_t *items;
    int count;
};

static int count_item(struct listing *listing, struct error *err)
{
    if (++listing->count > LISTING_MAX_ITEMS)
        return error_set(err, ERROR_LIMIT, "lists more than %d manifests", LISTING_MAX_ITEMS);
    return 0;
}

static int read_json(const struct spool *spool, const char *name, json_t **out, struct error *err)
{
    const struct member *member;

    if (spool_find(spool, name, &member, err) < 0)
        return -1;
    return spool_read_json(spool, member, out, err) < 0 ? error_prefix(err, "%s", name) : 0;
}

/* `*out` is the name of the member that a descriptor stands for. */
static int find_blob(const struct spool *spool, const json_t *descriptor, json_t **out,
                     struct error *err)
{
    const char *digest = json_get_text_or(descriptor, "digest", "");
    const struct member *member;

    if (!image_digest_is_valid(digest))
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not a SHA-256 digest", digest);

    AUTO(json_release) json_t *name = json_sprintf("blobs/sha256/%s", strchr(digest, ':') + 1);
    if (spool_find(spool, json_string_value(name), &member, err) < 0)
        return -1;
    if (!text_equal(member->digest.text, digest))
        return error_set(err, ERROR_INVALID, "blob %s is damaged: its digest is %s", digest,
                         member->digest.text);
    if (member->size != json_get_int(descriptor, "size"))
        return error_set(err, ERROR_INVALID, "blob %s has %lld bytes, but is listed with %lld",
                         digest, (long long)member->size,
                         (long long)json_get_int(descriptor, "size"));
    *out = MOVE(name);
    return 0;
}

static int list_manifest(struct listing *listing, const json_t *manifest, json_t *item,
                         struct error *err)
{
    const json_t *config = json_object_get(manifest, "config");
    AUTO(json_release) json_t *layers = json_array();
    json_t *name;

    if (!HAS_TYPE(config, config_types)) /* a signature, a chart or the like */
        return 0;
    if (find_blob(listing->spool, config, &name, err) < 0)
        return -1;
    json_object_set_new(item, "config", name);
    JSON_FOREACH(layer, json_object_get(manifest, "layers")) {
        if (find_blob(listing->spool, layer, &name, err) < 0)
            return -1;
        json_array_append_new(layers, name);
    }
    json_object_set(item, "layers", layers);
    json_array_append(listing->items, item);
    return 0;
}

/* The OCI annotation holds a whole name, or a bare tag, as its writer liked. */
static void take_name(json_t *item, const json_t *annotations)
{
    const char *name = json_get_text(annotations, "io.containerd.image.name");
    const char *reference = json_get_text(annotations, "org.opencontainers.image.ref.name");

    if (json_object_get(item, "name"))
        return;
    if (name)
        json_set_text(item, "name", name);
    else if (reference)
        json_set_text(item, strpbrk(reference, ":/") ? "name" : "tag", reference);
}

/* NOLINTNEXTLINE(misc-no-recursion): LISTING_MAX_NESTING bounds it. */
static int list_descriptor(struct listing *listing, const json_t *descriptor, const json_t *above,
                           struct error *err)
{
    const json_t *annotations = json_object_get(descriptor, "annotations");
    const json_t *platform = json_object_get(descriptor, "platform");
    bool is_index = HAS_TYPE(descriptor, index_types);
    AUTO(json_release) json_t *item = json_deep_copy(above);
    AUTO(json_release) json_t *name = NULL;
    AUTO(json_release) json_t *blob = NULL;
    json_t *manifests = json_object_get(item, "manifests");

    if (count_item(listing, err) < 0)
        return -1;
    if ((!is_index && !HAS_TYPE(descriptor, manifest_types)) ||
        json_object_get(annotations, "vnd.docker.reference.type") || /* an attestation */
        text_equal(json_get_text(platform, "os"), "unknown"))
        return 0;
    take_name(item, annotations);
    /* An archive often lacks the blobs of other platforms. */
    if (json_object_size(platform) &&
        !text_equal(image_platform(platform).text, image_own_platform)) {
        json_object_set_new(item, "platform", json_text(image_platform(platform).text));
        json_array_append(listing->items, item);
        return 0;
    }
    if (json_array_size(manifests) > LISTING_MAX_NESTING)
        return error_set(err, ERROR_LIMIT, "indexes are nested more than %d deep",
                         LISTING_MAX_NESTING);
    if (find_blob(listing->spool, descriptor, &name, err) < 0 ||
        read_json(listing->spool, json_string_value(name), &blob, err) < 0)
        return error_prefix(err, "the manifest for %s", image_own_platform);
    json_array_append(manifests, json_object_get(descriptor, "digest"));
    if (!is_index)
        return list_manifest(listing, blob, item, err);
    JSON_FOREACH(inner, json_object_get(blob, "manifests"))
        if (list_descriptor(listing, inner, item, err) < 0)
            return -1;
    return 0;
}

static int list_oci(struct listing *listing, const json_t *index, struct error *err)
{
    JSON_FOREACH(descriptor, json_object_get(index, "manifests")) {
        AUTO(json_release)
        json_t *item = json_pack("{si s[]}", "origin", listing->count, "manifests");

        if (list_descriptor(listing, descriptor, item, err) < 0)
            return error_prefix(err, "index.json");
    }
    return 0;
}

/* Docker's manifest has no digest of a configuration but its name, as in "DIGEST.json". */
static int check_config_name(const struct spool *spool, const char *name, struct error *err)
{
    const struct member *member;

    if (spool_find(spool, name, &member, err) < 0)
        return -1;
    if (!strstr(name, strchr(member->digest.text, ':') + 1))
        return error_set(err, ERROR_INVALID,
                         "configuration \"%.100s\" is damaged or misnamed: its digest is %s", name,
                         member->digest.text);
    return 0;
}

static int list_docker(struct listing *listing, const json_t *manifest, struct error *err)
{
    JSON_FOREACH(image, manifest) {
        const char *config = json_get_text_or(image, "Config", "");
        const json_t *names = json_object_get(image, "RepoTags");
        int origin = listing->count;

        if (check_config_name(listing->spool, config, err) < 0)
            return error_prefix(err, "manifest.json");
        for (size_t i = 0; i < MAX(json_array_size(names), 1); i++) {
            if (count_item(listing, err) < 0)
                return error_prefix(err, "manifest.json");
            json_array_append_new(listing->items,
                                  json_pack("{si ss* ss sO* s[]}", "origin", origin, "name",
                                            json_string_value(json_array_get(names, i)), "config",
                                            config, "layers", json_object_get(image, "Layers"),
                                            "manifests"));
        }
    }
    return 0;
}

int listing_read(const struct spool *spool, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *items = json_array();
    AUTO(json_release) json_t *index = NULL;
    AUTO(json_release) json_t *manifest = NULL;
    struct listing listing = { spool, items };

    if (read_json(spool, "index.json", &index, err) < 0 && err->code != ERROR_NOT_FOUND)
        return -1;
    if (list_oci(&listing, index, err) < 0)
        return -1;
    if (!listing.count && read_json(spool, "manifest.json", &manifest, err) < 0 &&
        err->code != ERROR_NOT_FOUND)
        return -1;
    if (!index && !manifest)
        return error_set(err, ERROR_INVALID,
                         "not an archive of images: it has neither the manifest.json of `docker "
                         "save` nor the index.json of OCI");
    if (list_docker(&listing, manifest, err) < 0)
        return -1;
    *out = MOVE(items);
    return 0;
}
