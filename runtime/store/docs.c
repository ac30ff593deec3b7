#include "runtime/store/docs.h"

#include "runtime/base/alloc.h"

static const struct map no_docs;

struct doc doc_of(json_t *record)
{
    return (struct doc){
        .kind = json_get_text_or(record, "kind", ""),
        .id = json_get_text_or(record, "id", ""),
        .parent = json_get_text_or(record, "parent", ""),
        .revision = json_get_int(record, "revision"),
        .position = json_get_int(record, "position"),
        .live = json_get_bool(record, "live"),
        .body = json_object_get(record, "body"),
        .record = record,
    };
}

static char *family_key(const char *kind, const char *parent)
{
    return xasprintf("%s %s", kind, parent);
}

static void index_add(struct map *index, const char *key, struct doc *doc)
{
    struct map *group = map_get(index, key);

    if (!group) {
        group = NEW(struct map);
        map_put(index, key, group);
    }
    map_put(group, doc->id, doc);
}

static void index_remove(struct map *index, const char *key, const struct doc *doc)
{
    struct map *group = map_get(index, key);

    map_remove(group, doc->id);
    if (group->count == 0) {
        map_release(group);
        free(map_remove(index, key));
    }
}

/* A document's kind, id and parent never change, so a replacement keeps its index entries. */
void docs_put(struct docs *docs, json_t *record)
{
    struct doc view = doc_of(json_incref(record));
    struct doc *doc = map_get(docs_of_kind(docs, view.kind), view.id);

    if (doc) {
        json_decref(doc->record);
        *doc = view;
        return;
    }

    AUTO(memory_release) char *family = family_key(view.kind, view.parent);
    doc = NEW(struct doc);
    *doc = view;
    index_add(&docs->kinds, doc->kind, doc);
    index_add(&docs->families, family, doc);
}

void docs_put_all(struct docs *docs, const json_t *records)
{
    JSON_FOREACH(record, records)
        docs_put(docs, record);
}

void docs_remove(struct docs *docs, const char *kind, const char *id)
{
    struct doc *doc = map_get(docs_of_kind(docs, kind), id);

    if (!doc)
        return;

    AUTO(memory_release) char *family = family_key(doc->kind, doc->parent);
    index_remove(&docs->families, family, doc);
    index_remove(&docs->kinds, doc->kind, doc);
    json_decref(doc->record);
    free(doc);
}

void docs_release(struct docs *docs)
{
    while (docs->kinds.first) {
        const struct map *group = docs->kinds.first->value;
        const struct doc *doc = group->first->value;

        docs_remove(docs, doc->kind, doc->id);
    }
    map_release(&docs->kinds);
    map_release(&docs->families);
}

const struct doc *docs_get(const struct docs *docs, const char *kind, const char *id)
{
    return id ? map_get(docs_of_kind(docs, kind), id) : NULL;
}

json_t *docs_body(const struct docs *docs, const char *kind, const char *id)
{
    const struct doc *doc = docs_get(docs, kind, id);

    return doc ? doc->body : NULL;
}

const struct map *docs_of_kind(const struct docs *docs, const char *kind)
{
    const struct map *group = map_get(&docs->kinds, kind);

    return group ? group : &no_docs;
}

const struct map *docs_of_parent(const struct docs *docs, const char *kind, const char *parent)
{
    AUTO(memory_release) char *family = family_key(kind, parent);
    const struct map *group = map_get(&docs->families, family);

    return group ? group : &no_docs;
}
