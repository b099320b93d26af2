import { types } from 'node:util';
import type { Steps } from '../pacing.js';
import { clip } from '../text.js';
import { toText } from '../to-text.js';

type Part = Record<string, unknown>;

// SDKs and providers each have names of their own for the same few things.
const TEXT_KEYS = ['text', 'reasoning', 'thinking', 'refusal'];
const DATA_KEYS = ['data', 'base64', 'file_data', 'image', 'image_url', 'file', 'audio', 'url', 'source'];
const MEDIA_TYPE_KEYS = ['mediaType', 'mimeType', 'mime_type', 'media_type'];
const ATTACHMENT = /image|file|audio|video|media|document|screenshot|text-plain/;
const TEXT_MEDIA = /^text\b|[/+](json|xml|yaml|javascript)\b/;
const DATA_URL = /^data:([^;,]*)[^,]{0,200}?(;base64)?,/;
const BASE64 = /^[\w+/=\r\n-]*$/;

/**
 * What a model reads of a message's content. A text file gives its text. An image or any other file gives a line
 * that names it, and is listed in `media`.
 */
export function* readContent(content: unknown): Steps<{ text: string; media: unknown[] }> {
  const texts: string[] = [];
  const media: unknown[] = [];
  for (const part of [content ?? []].flat() as (string | Part)[]) {
    if (typeof part === 'string' || !ATTACHMENT.test(String(part.type))) {
      texts.push(typeof part === 'string' ? part : (stringAt(part, TEXT_KEYS) ?? (yield* toText(part))));
      continue;
    }
    const { label, text } = readAttachment(part);
    texts.push(label, text ?? '');
    if (text === undefined) media.push(part);
  }
  return { text: texts.filter(Boolean).join('\n'), media };
}

function readAttachment(part: Part): { label: string; text?: string } {
  // The data, its type and its name may each be one or two levels down.
  const fields: Part = {};
  let data: unknown = part;
  while (typeof data === 'object' && data !== null && !isBytes(data) && !(data instanceof URL)) {
    const level = data as Part;
    Object.assign(fields, level.metadata, level);
    data = DATA_KEYS.map((key) => level[key]).find(Boolean);
  }
  const inline = DATA_URL.exec(typeof data === 'string' || data instanceof URL ? String(data) : '');
  const url = !inline && (data instanceof URL || /^https?:/.test(typeof data === 'string' ? data : ''));
  const mediaType = stringAt(fields, MEDIA_TYPE_KEYS) ?? inline?.[1];
  const name = stringAt(fields, ['filename', 'name', 'title', 'fileId', 'file_id', 'id']);
  const names = [name, mediaType, url && String(data)].filter(Boolean).join(', ');
  const label = `[Attached ${String(part.type)}${names && `: ${clip(names, 300)}`}]`;
  if (typeof fields.text === 'string') return { label, text: fields.text };
  if (url || !TEXT_MEDIA.test(mediaType ?? '')) return { label };
  if (isBytes(data)) return { label, text: new TextDecoder().decode(data) };
  if (!inline && typeof data !== 'string') return { label };
  const body = String(data).slice(inline?.[0].length);
  const isBase64 = inline ? inline[2] !== undefined : BASE64.test(body.slice(0, 1000));
  return { label, text: isBase64 ? Buffer.from(body, 'base64').toString() : body };
}

function stringAt(part: Part, keys: string[]): string | undefined {
  return keys.map((key) => part[key]).find((value) => typeof value === 'string');
}

export function isBytes(value: unknown): value is Uint8Array | ArrayBuffer {
  return types.isUint8Array(value) || types.isArrayBuffer(value);
}
