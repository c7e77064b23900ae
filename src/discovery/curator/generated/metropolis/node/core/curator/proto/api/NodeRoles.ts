// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

export interface _metropolis_node_core_curator_proto_api_NodeRoles_KubernetesController {}

export interface _metropolis_node_core_curator_proto_api_NodeRoles_KubernetesController__Output {}

export interface NodeRoles {
  kubernetesController?: _metropolis_node_core_curator_proto_api_NodeRoles_KubernetesController | null;
}

export interface NodeRoles__Output {
  kubernetesController: _metropolis_node_core_curator_proto_api_NodeRoles_KubernetesController__Output | null;
}
