// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

export interface GetCurrentLeaderRequest {}

export interface GetCurrentLeaderRequest__Output {}
