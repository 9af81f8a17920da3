//! The cluster autoscaler's externalgrpc service. It only translates.

use std::future::ready;

use axum::body::Body;
use nodeherd_control::{Control, Error, ScaledCluster};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::scale;
use nodeherd_wire::externalgrpc::{
    DeleteNodesRequest, Empty, GpuLabelResponse, GroupRequest, GroupResponse, GroupsResponse, NodeRequest,
    NodesResponse, ResizeRequest, SERVICE, TargetSizeResponse, TemplateResponse,
};
use prost::Message;
use tonic::Status;

type Request = http::Request<Body>;
type Response = http::Response<tonic::body::Body>;

/// The label that NVIDIA's operator puts on a Node with a GPU.
const GPU_LABEL: &str = "nvidia.com/gpu.present";

fn status(error: Error) -> Status {
    match error {
        Error::Unauthenticated(why) => Status::unauthenticated(why),
        Error::Refused(problems) => {
            let message = problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            if problems.iter().all(|problem| problem.kind == Kind::Missing) {
                Status::not_found(message)
            } else {
                Status::failed_precondition(message)
            }
        }
        Error::NotServed(why) => Status::unimplemented(why),
        Error::Store(error) => {
            tracing::warn!("cannot answer an autoscaler: {error}");
            Status::unavailable("the database does not answer")
        }
        other => Status::unavailable(other.to_string()),
    }
}

async fn unary<In, Out, F>(request: Request, handle: impl Fn(In) -> F) -> Response
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    F: Future<Output = Result<Out, Error>>,
{
    let service = tower::service_fn(|request: tonic::Request<In>| {
        let outcome = handle(request.into_inner());
        async { outcome.await.map(tonic::Response::new).map_err(status) }
    });
    tonic::server::Grpc::new(tonic_prost::ProstCodec::<Out, In>::default()).unary(service, request).await
}

/// A call that only reads.
async fn read<In: Message + Default + 'static, Out: Message + 'static>(
    request: Request,
    cluster: &ScaledCluster,
    answer: impl Fn(&ScaledCluster, In) -> Result<Out, Problem>,
) -> Response {
    unary(request, |asked| ready(answer(cluster, asked).map_err(Error::from))).await
}

/// Answers one call of the autoscaler whose certificate has this fingerprint.
pub async fn answer(control: &Control, fingerprint: &str, request: Request) -> Response {
    let uri = request.uri().clone();
    let call = uri.path().strip_prefix(SERVICE).unwrap_or_default();
    let autoscaler = &control.autoscaler;
    let cluster = if call == "Refresh" {
        autoscaler.read(fingerprint).await
    } else {
        autoscaler.recent(fingerprint).await
    };
    let cluster = match cluster {
        Ok(cluster) => cluster,
        Err(error) => return status(error).into_http(),
    };
    match call {
        "Refresh" | "Cleanup" | "GetAvailableGPUTypes" => {
            read(request, &cluster, |_, Empty {}| Ok(Empty {})).await
        }
        "GPULabel" => {
            read(request, &cluster, |_, Empty {}| Ok(GpuLabelResponse { label: GPU_LABEL.into() })).await
        }
        "NodeGroups" => {
            read(request, &cluster, |cluster, Empty {}| Ok(cluster.groups.iter().collect::<GroupsResponse>()))
                .await
        }
        "NodeGroupForNode" => {
            read(request, &cluster, |cluster, NodeRequest { node }| {
                Ok(GroupResponse::from(node.and_then(|node| cluster.groups.of_node(&node.provider_id))))
            })
            .await
        }
        "NodeGroupTargetSize" => {
            read(request, &cluster, |cluster, GroupRequest { id }| {
                cluster.groups.get(&id).map(TargetSizeResponse::from)
            })
            .await
        }
        "NodeGroupNodes" => {
            read(request, &cluster, |cluster, GroupRequest { id }| {
                cluster.groups.get(&id).map(NodesResponse::from)
            })
            .await
        }
        "NodeGroupTemplateNodeInfo" => {
            // Any other error ends the autoscaler's loop for every group, in some releases. This one skips the group.
            let declined = |problem: Problem| Error::NotServed(problem.to_string());
            unary(request, |GroupRequest { id }| {
                ready(cluster.template(&id, control.now()).map(TemplateResponse::from).map_err(declined))
            })
            .await
        }
        "NodeGroupIncreaseSize" | "NodeGroupDecreaseTargetSize" => {
            let resize =
                if call == "NodeGroupIncreaseSize" { scale::increase } else { scale::decrease_target };
            unary(request, |ResizeRequest { delta, id }| async move {
                autoscaler
                    .change(fingerprint, call, |state, by, now| resize(state, &id, delta, by, now))
                    .await
                    .map(|()| Empty {})
            })
            .await
        }
        "NodeGroupDeleteNodes" => {
            unary(request, |asked: DeleteNodesRequest| async move {
                let nodes = asked.nodes();
                autoscaler
                    .change(fingerprint, call, |state, by, now| {
                        scale::delete_nodes(state, &asked.id, &nodes, by, now)
                    })
                    .await
                    .map(|()| Empty {})
            })
            .await
        }
        // Prices and options are optional. Options would replace the autoscaler's own flags whole.
        _ => Status::unimplemented("").into_http(),
    }
}
