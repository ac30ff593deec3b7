#include "runtime/store/remote.h"

#include "runtime/store/backend.h"

#define SNAPSHOT_BATCH 64

static void on_commit(void *store, json_t *steps, struct reply *reply)
{
    store_commit(store, &(struct txn){ json_incref(steps) }, reply);
}

static void on_query(void *store, json_t *steps, struct reply *reply)
{
    store_query(store, &(struct query){ json_incref(steps) }, reply);
}

static void on_feed(void *rpc, const json_t *records)
{
    rpc_call(rpc, "store.changed", json_incref((json_t *)records), NULL);
}

void store_export(struct store *store, struct rpc *rpc, struct store_watch *feed)
{
    AUTO(json_release) json_t *batch = json_array();

    MAP_FOREACH(kind, &store_live(store)->kinds) {
        DOCS_FOREACH(doc, docs_of_kind(store_live(store), kind->key)) {
            json_array_append(batch, doc->record);
            if (json_array_size(batch) == SNAPSHOT_BATCH) {
                on_feed(rpc, batch);
                json_array_clear(batch);
            }
        }
    }
    on_feed(rpc, batch);
    store_watch_start(feed, store, on_feed, rpc);
    rpc_offer(rpc, "store.commit", on_commit, store);
    rpc_offer(rpc, "store.query", on_query, store);
}

static void remote_commit(void *rpc, json_t *steps, struct reply *reply)
{
    rpc_call(rpc, "store.commit", steps, reply);
}

static void remote_query(void *rpc, json_t *steps, struct reply *reply)
{
    rpc_call(rpc, "store.query", steps, reply);
}

static void remote_free(UNUSED void *rpc)
{
}

static void on_changed(void *store, json_t *records, struct reply *reply)
{
    store_apply(store, records);
    reply_send(reply, NULL);
}

struct store *store_import(struct rpc *rpc)
{
    static const struct store_backend backend = { remote_commit, remote_query, remote_free };
    struct store *store = store_new(&backend, rpc);

    rpc_offer(rpc, "store.changed", on_changed, store);
    return store;
}
