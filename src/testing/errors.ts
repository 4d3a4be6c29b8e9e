import type { HttpErrorOptions } from './script.js';
import { newId, type Platform } from './wire.js';

const TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  504: 'timeout_error',
  529: 'overloaded_error',
};

const BEDROCK_TYPES: Record<number, string> = {
  401: 'UnrecognizedClientException',
  403: 'AccessDeniedException',
  404: 'ResourceNotFoundException',
  408: 'ModelTimeoutException',
  429: 'ThrottlingException',
  503: 'ServiceUnavailableException',
  529: 'ServiceUnavailableException',
};

/** Google's front end gives these itself, in its own shape. The rest come from Anthropic, behind it. */
const GOOGLE_STATUSES: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
};

export const statusOf = (type: string): number => Number(Object.keys(TYPES).find((key) => TYPES[+key] === type) ?? 500);

export function defaultMessage(type: string): string {
  const words = type === 'api_error' ? 'internal server error' : type.replace(/_error$/, '').replaceAll('_', ' ');
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function errorResponse(platform: Platform, status: number, options: HttpErrorOptions): Response {
  const type = options.type ?? TYPES[status] ?? (status >= 500 ? 'api_error' : 'invalid_request_error');
  const { message = defaultMessage(type), code, details, headers } = options;
  if (platform === 'bedrock') {
    const name = BEDROCK_TYPES[status] ?? (status >= 500 ? 'InternalServerException' : 'ValidationException');
    return Response.json({ message }, { status, headers: { 'x-amzn-errortype': name, ...headers } });
  }
  if (platform === 'vertex' && GOOGLE_STATUSES[status]) {
    return Response.json({ error: { code: status, message, status: GOOGLE_STATUSES[status] } }, { status, headers });
  }
  const id = newId('req');
  const error = { type, message, ...((code || details) && { details: { error_code: code, ...details } }) };
  return Response.json({ type: 'error', error, request_id: id }, { status, headers: { 'request-id': id, ...headers } });
}
