-- Schema version 3, with the bodies as the first release wrote them. The credentials are stand-ins.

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
CREATE TABLE nodes (
    id BIGINT PRIMARY KEY /* counted */,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
CREATE TABLE cluster_groups (
    id BIGINT PRIMARY KEY /* counted */,
    name TEXT NOT NULL UNIQUE,
    description TEXT
);
CREATE TABLE nodes_cluster_groups (
    node_id BIGINT NOT NULL REFERENCES nodes (id) ON DELETE CASCADE,
    group_id BIGINT NOT NULL REFERENCES cluster_groups (id) ON DELETE CASCADE,
    UNIQUE (node_id, group_id)
);
CREATE TABLE projects (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
CREATE TABLE instances (
    node_id BIGINT NOT NULL REFERENCES nodes (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    reserved_at BIGINT NOT NULL,
    PRIMARY KEY (node_id, project, name)
);
CREATE INDEX instances_by_name ON instances (project, name);
CREATE TABLE machines (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, name)
);
CREATE TABLE credentials (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    name TEXT NOT NULL,
    secret TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, name)
);

INSERT INTO settings VALUES ('fleet_stamp', '5567a45c-225b-4104-9661-691ca4d3afaa');
INSERT INTO settings VALUES ('fleet_last_id', '4');
INSERT INTO settings VALUES ('schema_version', '3');
INSERT INTO settings VALUES ('installation', '5e489d9b-e00f-45f0-b689-dc24bdccc96b');
INSERT INTO settings VALUES ('lxd_client_identity', 'canary-identity');
INSERT INTO clusters VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'prod', 'c0632a66-afce-4783-9f80-01c257f10b04', 'd7fa71c3-93e8-4bf9-a66c-eb89d670c9b3', '{"uuid":"0394c364-5750-4635-8491-f1fdc082efe4","name":"prod","uid":"c0632a66-afce-4783-9f80-01c257f10b04","project":"default","api_address":"https://127.0.0.1:20910","spec":{"labels":{},"gate_until":"kairos.io/boot-state","gate_timeout":"5m","driver":"existing","technical_id":null,"flavor_id":null,"image_id":null,"bootstrap":{"format":"kubeadm","server":null,"cloud_init":null}},"generation":7,"last_group_id":4,"retired":[],"surveyed":[{"lxd":"default"}],"pools":{},"capi":{"homes":{},"resizes":{},"pruned":[]},"managed":{"cluster":false,"owners":[],"dropped":[],"digest":null},"released":{"cluster":false,"owners":[],"keys":{}},"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":"2026-12-25T15:48:16.590045512Z"}', '{"generation":7,"all":{"nodes":2,"pending":0,"gated":0,"paused":0,"failed":0,"failures":[]},"sources":{"group/gpu":{"nodes":2,"pending":0,"gated":0,"paused":0,"failed":0,"failures":[]},"rule/rack":{"nodes":1,"pending":0,"gated":0,"paused":0,"failed":0,"failures":[]}},"pools":{"edge":{"size":2,"machines":2,"ready":0,"outdated":0,"pending":2,"activity":"0 of 2 machines ready; booting edge-3aee3fe67599, edge-cfe74a3c2620","fault":null,"stuck":null,"is_working":false}},"error":null,"waiting":null}', '{"current-context":"lab","contexts":[{"name":"lab","context":{"cluster":"lab","user":"lab"}}],"clusters":[{"name":"lab","cluster":{"server":"https://127.0.0.1:1"}}],"users":[{"name":"lab","user":{"token":"canary-kubeconfig"}}]}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'default-master', '{"id":1,"uuid":"0a4bf235-b67f-44ed-8e9f-3e52966ab357","name":"default-master","spec":{"role":"master","nodes":[],"selector":null,"priority":0,"leave_after":"10m","node_labels":{},"malformed_labels":{},"controller_labels":{},"node_taints":[],"labels":null,"merge_labels":false,"min_node_count":0,"max_node_count":null,"flavor_id":null,"image_id":null,"docker_volume_size":null,"target":null,"driver":null,"node_count":null,"bootstrap":null,"machine_labels":[],"rollout":{"strategy":"in-place","max_surge":"1","max_unavailable":"0","drain_timeout":"2h","force_drain":false},"healing":{"join_timeout":"20m","unready_timeout":"10m","backoff":"10s"}},"last_valid":null,"life":"implied","history":{"version":1,"generation":1,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'default-worker', '{"id":2,"uuid":"8bbf9f01-57da-46a6-8236-ddd3e8cff0ce","name":"default-worker","spec":{"role":"worker","nodes":[],"selector":null,"priority":0,"leave_after":"10m","node_labels":{},"malformed_labels":{},"controller_labels":{},"node_taints":[],"labels":null,"merge_labels":false,"min_node_count":0,"max_node_count":null,"flavor_id":null,"image_id":null,"docker_volume_size":null,"target":null,"driver":null,"node_count":null,"bootstrap":null,"machine_labels":[],"rollout":{"strategy":"in-place","max_surge":"1","max_unavailable":"0","drain_timeout":"2h","force_drain":false},"healing":{"join_timeout":"20m","unready_timeout":"10m","backoff":"10s"}},"last_valid":null,"life":"implied","history":{"version":1,"generation":2,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'edge', '{"id":4,"uuid":"b7b15891-ff28-4ef3-8e34-76944982d117","name":"edge","spec":{"role":"worker","nodes":[],"selector":null,"priority":0,"leave_after":"10m","node_labels":{"tier":"edge"},"malformed_labels":{},"controller_labels":{},"node_taints":[],"labels":null,"merge_labels":false,"min_node_count":0,"max_node_count":null,"flavor_id":null,"image_id":"busybox","docker_volume_size":null,"target":"@fast","driver":{"lxd":{"virtual_machines":false}},"node_count":2,"bootstrap":{"format":"k3s","server":"https://k3s.example.com:6443","cloud_init":null},"machine_labels":[{"name":"environment","value":"it''s 池","trigger_rolling_on_update":true}],"rollout":{"strategy":"in-place","max_surge":"50%","max_unavailable":"0","drain_timeout":"1h","force_drain":false},"healing":{"join_timeout":"20m","unready_timeout":"10m","backoff":"10s"}},"last_valid":null,"life":"declared","history":{"version":1,"generation":6,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_groups VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'gpu', '{"id":3,"uuid":"34c48cd5-3529-4cbf-850a-a6c893af06a4","name":"gpu","spec":{"role":"worker","nodes":[],"selector":"accelerator=nvidia","priority":5,"leave_after":"10m","node_labels":{"workload":"gpu"},"malformed_labels":{},"controller_labels":{"node-role.kubernetes.io/gpu":""},"node_taints":[{"key":"dedicated","value":"gpu","effect":"NoSchedule"}],"labels":null,"merge_labels":false,"min_node_count":0,"max_node_count":null,"flavor_id":null,"image_id":null,"docker_volume_size":null,"target":null,"driver":null,"node_count":null,"bootstrap":null,"machine_labels":[],"rollout":{"strategy":"in-place","max_surge":"1","max_unavailable":"0","drain_timeout":"2h","force_drain":false},"healing":{"join_timeout":"20m","unready_timeout":"10m","backoff":"10s"}},"last_valid":null,"life":"declared","history":{"version":1,"generation":4,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO node_rules VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'rack', '{"name":"rack","spec":{"nodes":["r1-*"],"selector":null,"groups":[],"include_control_plane":false,"leave_after":"0s","node_labels":{"example.com/rack":"r1"},"node_taints":[]},"history":{"version":1,"generation":5,"created_at":"2026-12-25T15:48:16.590045512Z","updated_at":null}}');
INSERT INTO launches VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'e3b0c44298fc1c14', '{}');
INSERT INTO launches VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'e7b8b2e9f93c0995', '{"tier":"edge"}');
INSERT INTO launches VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', '023160e2e5a0f9dc', '{"workload":"gpu","dedicated:NoSchedule":"gpu"}');
INSERT INTO tokens VALUES ('ci', 'a92daf0f730f77ca08ae187fa77913e2723b77599f91798f94e8bf0f99200888', '{"name":"ci","grant":{"project":"team","read_only":true},"created_at":"2026-12-25T15:48:13.831380846Z"}');
INSERT INTO tokens VALUES ('ops', '6671e51b598efdde086f6f3f29c2a81c1f829915bdcbdd6019a8db6338899bff', '{"name":"ops","grant":{"project":null,"read_only":false},"created_at":"2026-12-25T15:48:14.598172707Z"}');
INSERT INTO nodes VALUES (2, 'h1', '{"name":"h1","endpoint":{"url":"https://10.77.0.11:8443","fingerprint":"3ed927e63389b73ff4210c66996a0901984c1cf366372adda902ec1846635095","member":null},"architecture":"x86_64","description":"","failure_domain":"","config":{},"scheduling":"all","offline":null,"draining":false,"foreign_projects":[]}');
INSERT INTO nodes VALUES (3, 'h2', '{"name":"h2","endpoint":{"url":"https://10.77.0.12:8443","fingerprint":"3f4535378162879086b9a10a90fd7811c35565e2bcf3bdaaba1cc695465f6ca3","member":null},"architecture":"x86_64","description":"","failure_domain":"","config":{"scheduler.instance":"group"},"scheduling":"group","offline":null,"draining":false,"foreign_projects":[]}');
INSERT INTO cluster_groups VALUES (1, 'default', 'Default cluster group');
INSERT INTO cluster_groups VALUES (4, 'fast', '');
INSERT INTO nodes_cluster_groups VALUES (2, 1);
INSERT INTO nodes_cluster_groups VALUES (3, 1);
INSERT INTO nodes_cluster_groups VALUES (3, 4);
INSERT INTO projects VALUES ('team', '{"name":"team","description":"","config":{"restricted":"true"},"groups":[4]}');
INSERT INTO instances VALUES (3, 'default', 'edge-3aee3fe67599', 0);
INSERT INTO instances VALUES (3, 'default', 'edge-cfe74a3c2620', 0);
INSERT INTO machines VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'edge-3aee3fe67599', '{"name":"edge-3aee3fe67599","group":"edge","site":{"lxd":"default"},"realm":{"host":3},"zone":null,"id":null,"revision":"1.00d7bb.74234e.845b0f.80bcb1.456e2e.555d97","created_at":"2026-12-25T15:48:17.664463484Z","stage":"present","has_joined":false,"has_token":false,"node_missing_since":null,"order":null,"leaving":null}');
INSERT INTO machines VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'edge-cfe74a3c2620', '{"name":"edge-cfe74a3c2620","group":"edge","site":{"lxd":"default"},"realm":{"host":3},"zone":null,"id":null,"revision":"1.00d7bb.74234e.845b0f.80bcb1.456e2e.555d97","created_at":"2026-12-25T15:48:17.664463484Z","stage":"present","has_joined":false,"has_token":false,"node_missing_since":null,"order":null,"leaving":null}');
INSERT INTO credentials VALUES ('0394c364-5750-4635-8491-f1fdc082efe4', 'join/https://k3s.example.com:6443', 'canary-join-token');
