// Sends a change, one at a time, and says what came of it.
import { post } from './api.js';
import { find, setText } from './view.js';

const NOTICE_MS = 10000;
const UNANSWERED = 'No answer. The change may still take effect: look before you try again.';

let isSending = false;
let noticeTimer;

// `describe` puts the server's answer into words. An error shows in `dialog` while that is open.
export async function sendChange(path, body, describe, dialog) {
  if (isSending) return;
  isSending = true;
  document.body.classList.add('sending');
  const error = dialog?.querySelector('[role=alert]');
  if (error) setText(error, '');
  try {
    const answer = await post(path, body);
    dialog?.close();
    announce(describe(answer));
    document.dispatchEvent(new Event('changed'));
  } catch ({ statusCode, message }) {
    const text = statusCode ? message : UNANSWERED;
    if (dialog?.open) setText(error, text);
    else announce(text);
  }
  isSending = false;
  document.body.classList.remove('sending');
}

function announce(text) {
  setText(find('#notice'), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText(find('#notice'), ''), NOTICE_MS);
}

// The second click of a double click must not land on a button that the first has uncovered.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest('button')) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener('click', ignoreSecondClick, { capture: true });
