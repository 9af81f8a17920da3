-- Schema version 1: version 2 without hosts and projects.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE clusters (
    uuid TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    kubernetes_uid TEXT NOT NULL UNIQUE,
    stamp TEXT NOT NULL,
    body TEXT NOT NULL,
    status TEXT NOT NULL,
    kubeconfig TEXT NOT NULL
);
CREATE TABLE node_groups (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, name)
);
CREATE TABLE node_rules (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, name)
);
CREATE TABLE launches (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    revision TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, revision)
);
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

INSERT INTO settings VALUES ('schema_version', '1');
INSERT INTO settings VALUES ('installation', '5e489d9b-e00f-45f0-b689-dc24bdccc96b');
INSERT INTO clusters VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'prod', 'c0632a66-afce-4783-9f80-01c257f10b04', 'd7fa71c3-93e8-4bf9-a66c-eb89d670c9b3', '{"uuid":"0394c364-5750-4635-8491-f1fdc082efe4","name":"prod","uid":"c0632a66-afce-4783-9f80-01c257f10b04","project":"default","api_address":"https://127.0.0.1:20910","spec":{"labels":{},"gate_until":"kairos.io/boot-state","gate_timeout":"5m"},"generation":7,"last_group_id":4,"retired":[],"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":"2026-12-25T15:48:16.590045512Z"}', '{"generation":7}', '{"current-context":"lab","contexts":[{"name":"lab","context":{"cluster":"lab","user":"lab"}}],"clusters":[{"name":"lab","cluster":{"server":"https://127.0.0.1:1"}}],"users":[{"name":"lab","user":{"token":"canary-kubeconfig"}}]}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'default-master', '{"id":1,"uuid":"0a4bf235-b67f-44ed-8e9f-3e52966ab357","name":"default-master","spec":{"nodes":[],"selector":null,"priority":0,"node_labels":{},"controller_labels":{},"node_taints":[],"labels":null,"image_id":null},"last_valid":null,"life":"implied","history":{"version":1,"generation":1,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'default-worker', '{"id":2,"uuid":"8bbf9f01-57da-46a6-8236-ddd3e8cff0ce","name":"default-worker","spec":{"nodes":[],"selector":null,"priority":0,"node_labels":{},"controller_labels":{},"node_taints":[],"labels":null,"image_id":null},"last_valid":null,"life":"implied","history":{"version":1,"generation":2,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'gpu', '{"id":3,"uuid":"34c48cd5-3529-4cbf-850a-a6c893af06a4","name":"gpu","spec":{"nodes":[],"selector":"accelerator=nvidia","priority":5,"node_labels":{"workload":"gpu"},"controller_labels":{"node-role.kubernetes.io/gpu":""},"node_taints":[{"key":"dedicated","value":"gpu","effect":"NoSchedule"}],"labels":null,"image_id":"old"},"last_valid":null,"life":"declared","history":{"version":1,"generation":4,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_rules VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'rack', '{"name":"rack","spec":{"nodes":["r1-*"],"selector":null,"groups":[],"include_control_plane":false,"leave_after":"0s","node_labels":{"example.com/rack":"r1"},"node_taints":[]},"history":{"version":1,"generation":5,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO launches VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'e3b0c44298fc1c14', '{}');
INSERT INTO launches VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', '023160e2e5a0f9dc', '{"workload":"gpu","dedicated:NoSchedule":"gpu"}');
INSERT INTO tokens VALUES ('ci', 'a92daf0f730f77ca08ae187fa77913e2723b77599f91798f94e8bf0f99200888', '{"name":"ci","grant":{"project":"team","read_only":true},"created_at":"2026-12-25T15:48:13.831380846Z"}');
INSERT INTO tokens VALUES ('ops', '6671e51b598efdde086f6f3f29c2a81c1f829915bdcbdd6019a8db6338899bff', '{"name":"ops","grant":{"project":null,"read_only":false},"created_at":"2026-12-25T15:48:14.598172707Z"}');
