import { API_SCRIPT } from './api.script.js';
import { COMPARTMENTS_SCRIPT } from './compartments.script.js';
import { CONTEXT_SCRIPT } from './context.script.js';
import { DIALOG_SCRIPT } from './dialog.script.js';
import { MAIN_SCRIPT } from './main.script.js';
import { ICON, MARKUP } from './markup.js';
import { STYLE } from './style.js';
import { VIEW_SCRIPT } from './view.script.js';
import { WORDING_SCRIPT } from './wording.script.js';

export interface Content {
  type: string;
  body: string;
}

const script = (body: string): Content => ({ type: 'text/javascript', body });

/** The page, by path. Its files are strings, so that they reach any build or bundle of an application unchanged. */
export const PAGE_FILES: ReadonlyMap<string, Content> = new Map([
  ['/', { type: 'text/html', body: MARKUP }],
  ['/icon.svg', { type: 'image/svg+xml', body: ICON }],
  ['/style.css', { type: 'text/css', body: STYLE }],
  ['/main.js', script(MAIN_SCRIPT)],
  ['/api.js', script(API_SCRIPT)],
  ['/view.js', script(VIEW_SCRIPT)],
  ['/wording.js', script(WORDING_SCRIPT)],
  ['/compartments.js', script(COMPARTMENTS_SCRIPT)],
  ['/context.js', script(CONTEXT_SCRIPT)],
  ['/dialog.js', script(DIALOG_SCRIPT)],
]);
