// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

export interface _metropolis_node_core_curator_proto_api_WatchRequest_NodesInCluster {}

export interface _metropolis_node_core_curator_proto_api_WatchRequest_NodesInCluster__Output {}

export interface WatchRequest {
  nodesInCluster?: _metropolis_node_core_curator_proto_api_WatchRequest_NodesInCluster | null;
  kind?: 'nodesInCluster';
}

export interface WatchRequest__Output {
  nodesInCluster?: _metropolis_node_core_curator_proto_api_WatchRequest_NodesInCluster__Output | null;
}
