#include "modules/api/download.h"
#include "modules/api/routes.h"
#include "runtime/resource/kinds.h"
#include "runtime/resource/table.h"
#include "runtime/service/datamesh.h"

int gather_table(const struct api_request *request, struct query *query, struct error *err)
{
    const char *name;

    if (api_name(request->params, "table", &name, err) < 0)
        return -1;
    query_get(query, KIND_TABLE, name);
    return 0;
}

int gather_tables(const struct api_request *request, struct query *query, UNUSED struct error *err)
{
    api_gather_page(request->params, KIND_TABLE, NULL, query);
    return 0;
}

json_t *table_describe(const char *name, const json_t *body)
{
    json_t *table = json_pack("{ss}", "table", name);

    json_object_update(table, (json_t *)body);
    json_object_del(table, "uid");
    json_object_del(table, "file");
    return table;
}

int route_data_list(struct api_request *request, UNUSED struct error *err)
{
    const struct map *page = docs_of_kind(&request->found, KIND_TABLE);
    json_t *items = json_array();

    DOCS_FOREACH(table, page)
        json_array_append_new(items, table_describe(table->id, table->body));
    api_succeed(request, api_page(items, page));
    return 0;
}

int route_data_show(struct api_request *request, struct error *err)
{
    const struct doc *table;

    if (table_find(&request->found, json_get_text(request->params, "table"), &table, err) < 0)
        return -1;
    api_succeed(request, table_describe(table->id, table->body));
    return 0;
}

int route_data_remove(struct api_request *request, UNUSED struct error *err)
{
    struct datamesh_service *datamesh = request->node->datamesh;

    datamesh->remove(datamesh, json_get_text(request->params, "table"), api_reply(request));
    return 0;
}

int route_data_download(struct api_request *request, struct error *err)
{
    const struct doc *table;
    int fd;

    if (table_find(&request->found, json_get_text(request->params, "table"), &table, err) < 0 ||
        table_open(request->node->paths, table, &fd, err) < 0)
        return -1;
    download_start(request, fd, "text/csv", json_get_int(table->body, "bytes"));
    return 0;
}
