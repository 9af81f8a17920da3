/* Linux maps code 64 KiB at a time, so one function that the agent calls makes its neighbours
   resident too, on every node. This gathers the code that the agent never runs in one place.
   A crate that is missing from the list costs memory, and nothing else. It sorts generic code only
   under v0 symbol names, which spell out type arguments; xtask and the Dockerfile ask for those. */
SECTIONS {
  /* The agent runs much of this although it bears a server's name: equal functions are merged under
     any one of their names, and every command's flags are built at start. The first match wins. */
  .text.shared : {
    *(.text.*drop_in_place* .text.*raw_vec* .text.*kube_client* .text.*nodeherd_core5facts*)
    *(.text.*clap_builder6derive* .text.*clap_builder*value_parser* .text.*clap_builder*any_value*)
  }
  .text.server : {
    *(.text.*nodeherd_api* .text.*nodeherd_control* .text.*nodeherd_store* .text.*nodeherd_wire*)
    *(.text.*nodeherd_core*plan* .text.*nodeherd_core*fleet* .text.*nodeherd_core*input*)
    *(.text.*nodeherd_core*machine* .text.*nodeherd_core*capi* .text.*nodeherd_core*adopt*)
    *(.text.*nodeherd_core*unattended* .text.*nodeherd_core7release* .text.*nodeherd_core*tracker*)
    *(.text.*nodeherd_core*cluster* .text.*nodeherd_core*spec* .text.*nodeherd_core*status* .text.*nodeherd_core*selector*)
    *(.text.*nodeherd*commands*import* .text.*nodeherd*commands*export* .text.*nodeherd*commands*release*)
    *(.text.*nodeherd*commands*wait* .text.*nodeherd*commands*validate* .text.*nodeherd*markdown* .text.*nodeherd*plan_text*)
    *(.text.*nodeherd_drivers*capi* .text.*nodeherd_drivers*machines* .text.*nodeherd_drivers*admission*)
    *(.text.*nodeherd_drivers*lxd* .text.*nodeherd_drivers*openstack*)
    *(.text.*nodeherd_core*impact* .text.*nodeherd_core*history* .text.*nodeherd_core*doctor* .text.*nodeherd_core*lease*)
    *(.text.*nodeherd_drivers*workloads* .text.*nodeherd_drivers*checks* .text.*nodeherd_drivers*events*)
    *(.text.*nodeherd*impact_text* .text.*nodeherd*commands*history* .text.*nodeherd*commands*doctor*)
    *(.text.*nodeherd*commands*backup* .text.*nodeherd*commands*restore* .text.*nodeherd*commands*generate*)
    *(.text.*maud* .text.*prometheus_client* .text.*clap_complete* .text.*clap_mangen* .text.*roff*)
    *(.text.*sqlx* .text.*sqlite3* .text.*flume* .text.*axum* .text.*matchit* .text.*utoipa*)
    *(.text.*reqwest* .text.*tungstenite* .text.*rcgen* .text.*yasna* .text.*json_patch*)
    *(.text.*nodeherd*commands*serve* .text.*nodeherd*commands*apply* .text.*nodeherd*commands*group*)
    *(.text.*nodeherd6client* .text.*nodeherd*manifests* .text.*nodeherd*converge* .text.*rustls6server*)
    *(.text.*jsonpath* .text.*pest* .text.*aho_corasick* .text.*annotate_snippets* .text.*gimli* .text.*backtrace_rs*)
    *(.text.*serde_saphyr*3ser* .text.*serde_saphyr..ser* .text.*clap_builder*output*)
    *(.text.*core5slice4sort* .text.*futures_util* .text.*nodeherd*editor* .text.*nodeherd_core*validate*)
    *libsqlite3_sys*(.text .text.*)
    *(.text.*indicatif* .text.*comfy_table* .text.*idna* .text.*icu_* .text.*regex*)
  }
} INSERT AFTER .text;
