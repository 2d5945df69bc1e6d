// Messages name an option as `name`, `name=value` or --name, or start with its name. Here it goes by its label.

const OPTION = /`([a-z_]+)(?:=([^`]*))?`|(?:(?<![\w'-])--|^(?=[a-z_]+: ))([a-z][a-z_-]*)(?: (?:[A-Z][A-Z_,]+|(comma|point|estimate)\b))?/g;

export function inPageWords(message) {
  return message.replace(OPTION, (whole, name, value, flag, flagValue) => {
    const control = document.querySelector(`label [name="${name ?? flag.replaceAll("-", "_")}"]`);
    if (!control) return whole;
    value ??= flagValue;
    const label = control.labels[0].querySelector("span").firstChild.textContent.trim();
    const choice = [...(control.options ?? [])].find((option) => option.value === value)?.text ?? value;
    const fold = control.closest("details")?.querySelector("summary").textContent;
    const setting = choice && control.type !== "checkbox" ? `${label}: ${choice}` : label;
    return fold ? `“${setting}” (under ${fold})` : `“${setting}”`;
  });
}
