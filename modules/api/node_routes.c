/* The machines that run replicas: a master's lites, a lite's domain, or else the node's own. */
#include "modules/api/peer_removal.h"
#include "modules/api/routes.h"
#include "runtime/resource/job.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

static json_t *describe(const char *id, const json_t *machine, bool up, json_int_t since_ms)
{
    return json_pack("{ss ss sb ss ss sI sI si sI si sI si}", "node", id, "domain",
                     peer_domain(id).text, "home", !peer_id_is_worker(id), "host",
                     json_get_text_or(machine, "host", ""), "state", up ? "up" : "down", "since_ms",
                     since_ms, "cpu_milli", (json_int_t)json_get_int(machine, "cpu_milli"),
                     "cpu_milli_used", 0, "memory_bytes",
                     (json_int_t)json_get_int(machine, "memory_bytes"), "memory_bytes_used", 0,
                     "replicas", (json_int_t)json_get_int(machine, "replicas"), "replicas_used", 0);
}

/* This and describe_lites give an object of items, by id. */
static json_t *describe_own(const struct node *node)
{
    const struct docs *live = store_live(node->store);
    const char *domain = node->config->domain, *id = peer_own_id(live, domain);

    return json_pack("{so}", id, describe(id, docs_body(live, KIND_MACHINE, domain), true, 0));
}

static json_t *describe_lites(const struct node *node)
{
    const struct docs *live = store_live(node->store);
    json_t *items = json_object();

    DOCS_FOREACH(peer, docs_of_kind(live, KIND_PEER))
        if (peer_role_of(live, peer->id) == PEER_LITE)
            json_object_set_new(
                items, peer->id,
                describe(peer->id, docs_body(live, KIND_MACHINE, peer->id),
                         peers_link_is_up(node->peers, peer->id),
                         json_get_int(docs_body(live, KIND_ROUTE, peer->id), "since_ms")));
    return items;
}

static void add(json_t *item, const char *key, int64_t amount)
{
    json_set_int(item, key, json_get_int(item, key) + amount);
}

static void add_usage(const struct docs *live, json_t *items)
{
    DOCS_FOREACH(assignment, docs_of_kind(live, KIND_ASSIGNMENT)) {
        json_t *item = json_object_get(items, json_get_text_or(assignment->body, "machine", ""));

        if (item && work_holds_room(work_state_of(assignment->body))) {
            add(item, "cpu_milli_used", json_get_int(assignment->body, "cpu_milli"));
            add(item, "memory_bytes_used", json_get_int(assignment->body, "memory_bytes"));
            add(item, "replicas_used", 1);
        }
    }
}

json_t *capacity_describe(const struct node *node)
{
    AUTO(json_release) json_t *items = describe_own(node);
    json_t *capacity = json_object();

    add_usage(store_live(node->store), items);
    json_copy_fields(capacity, json_object_iter_value(json_object_iter(items)),
                     (const char *[]){ "cpu_milli", "cpu_milli_used", "memory_bytes",
                                       "memory_bytes_used", "replicas", "replicas_used", NULL });
    return capacity;
}

static void on_master_answer(void *request, json_t *envelope, const struct error *err)
{
    api_relay(request, envelope, err);
}

int route_node_list(struct api_request *request, struct error *err)
{
    const struct node *node = request->node;
    const char *master = peer_master(store_live(node->store)), *domain = NULL, *id;
    struct domain_name caller = peer_domain(request->lite ? request->lite : "");
    json_t *item;

    if (json_object_get(request->params, "domain") &&
        api_name(request->params, "domain", &domain, err) < 0)
        return -1;

    if (master && peers_link_is_up(node->peers, master)) {
        api_ask_master(request, request->route->path, json_incref(request->params),
                       call_begin(&request->call, node->loop, on_master_answer, request));
        return 0;
    }

    AUTO(json_release)
    json_t *all = node->config->mode == MODE_MASTER ? describe_lites(node) : describe_own(node);
    json_t *items = json_array();
    add_usage(store_live(node->store), all);
    json_object_foreach(all, id, item)
        if ((!domain || text_equal(peer_domain(id).text, domain)) &&
            (!request->lite || text_equal(peer_domain(id).text, caller.text)))
            json_array_append(items, item);
    api_succeed(request, json_pack("{so}", "items", items));
    return 0;
}

int route_node_remove(struct api_request *request, struct error *err)
{
    const char *id = json_get_text(request->params, "node");
    struct txn txn = { 0 };

    if (request->node->config->mode != MODE_MASTER)
        return error_set(err, ERROR_REFUSED, "machines are removed on their master");
    if (!peer_id_is_valid(id))
        return error_set(err, ERROR_INVALID,
                         "node must be a machine's id, as `sotto node ls` shows it");
    if (removal_of_machine(store_live(request->node->store), id, &txn, err) < 0)
        return -1;
    api_commit(request, &txn, NULL, "removed the machine %s", id);
    return 0;
}
