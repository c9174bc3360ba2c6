import { Field } from "../../ui/forms";
import { useDraft } from "../../ui/useDraft";

/** A dialog's field for a reason, which is still there if the dialog is closed and opened again. */
export function useReason(place: string) {
  const [text, setText, discard] = useDraft(`reason/${place}`, "");
  const field = (
    <Field
      label="Reason"
      name="reason"
      maxLength={2000}
      value={text}
      onInput={(event) => setText(event.currentTarget.value)}
    />
  );
  return { field, discard };
}
