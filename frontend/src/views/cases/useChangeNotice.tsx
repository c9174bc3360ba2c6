import { useEffect, useRef, useState } from "react";

/** Says what an edit did. It takes the focus, since the row that had it may be gone. */
export function useChangeNotice() {
  const [said, setSaid] = useState<{ text: string }>();
  const element = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    if (said) element.current?.focus({ preventScroll: true });
  }, [said]);
  const notice = said && (
    <p className="notice good change-notice" role="status" tabIndex={-1} ref={element}>
      {said.text}
    </p>
  );
  return [notice, (text: string) => setSaid({ text })] as const;
}
