// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

export interface GetCurrentLeaderResponse {
  leaderNodeId?: string;
  leaderHost?: string;
  leaderPort?: number;
  thisNodeId?: string;
}

export interface GetCurrentLeaderResponse__Output {
  leaderNodeId: string;
  leaderHost: string;
  leaderPort: number;
  thisNodeId: string;
}
