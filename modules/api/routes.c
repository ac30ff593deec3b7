#include "modules/api/routes.h"

#include "runtime/base/text.h"

/* Paths outside /sotto/, and all the codes, are Kuscia's. */
/* clang-format off */
static const struct api_route routes[] = {
    { "/healthZ",                NULL,                    route_health,        11101 },
    { "/api/v1/job/create",      gather_job,              route_job_create,    11201 },
    { "/api/v1/job/stop",        gather_job,              route_job_stop,      11205 },
    { "/api/v1/job/approve",     gather_job,              route_job_approve,   11206 },
    { "/api/v1/job/cancel",      gather_job,              route_job_cancel,    11209 },
    { "/sotto/v1/job/list",      gather_jobs,             route_job_list,      11202 },
    { "/sotto/v1/job/show",      gather_job_and_parts,    route_job_show,      11202 },
    { "/sotto/v1/job/log",       gather_job,              route_job_log,       13200 },
    { "/sotto/v1/status",        NULL,                    route_status,        11101 },
    { "/sotto/v1/peer/invite",   NULL,                    route_peer_invite,   11300 },
    { "/sotto/v1/peer/join",     NULL,                    route_peer_join,     11300 },
    { "/sotto/v1/peer/list",     NULL,                    route_peer_list,     11301 },
    { "/sotto/v1/peer/remove",   NULL,                    route_peer_remove,   11304 },
    { "/sotto/v1/node/list",     NULL,                    route_node_list,     11301 },
    { "/sotto/v1/node/remove",   NULL,                    route_node_remove,   11304 },
    { "/sotto/v1/data/upload",   gather_table,            route_data_upload,   11500, true, true },
    { "/sotto/v1/data/remove",   gather_table,            route_data_remove,   11501, true },
    { "/sotto/v1/data/show",     gather_table,            route_data_show,     11502, true },
    { "/sotto/v1/data/download", gather_table,            route_data_download, 11502, true },
    { "/sotto/v1/data/list",     gather_tables,           route_data_list,     11503, true },
    { "/sotto/v1/grant/create",  gather_table_and_grants, route_grant_create,  11700, true },
    { "/sotto/v1/grant/list",    gather_grants,           route_grant_list,    11702, true },
    { "/sotto/v1/grant/revoke",  gather_grant,            route_grant_revoke,  11703, true },
};
/* clang-format on */

const struct api_route *api_route_find(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (text_equal(routes[i].path, path))
            return &routes[i];
    return NULL;
}
