/** Takes the item out of the list, if it is there. `splice` would allocate. */
export function remove(list, item) {
  let index = list.indexOf(item);
  if (index < 0) return;
  for (; index < list.length - 1; index++) list[index] = list[index + 1];
  list.pop();
}
