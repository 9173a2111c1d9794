"""The mail that the demonstration filters. No sender, subject or sentence of it was taught."""

from spamd.demo.sample import compose

ARRIVALS = (
    compose(
        "Library <library@example.org>",
        "Could we move the meeting to Thursday?",
        "I think the room on the second floor is taken in the morning. Let me know if the "
        "afternoon would suit you, and I will bring the notes. Thanks.",
    ),
    compose(
        "Rewards Centre <gifts@big-win.example.net>",
        "Claim your free gift card now!",
        "Congratulations, you have been selected for an exclusive cash bonus! Act now, as it "
        "expires at midnight. Click here to claim it: http://big-win.example.net/gift",
    ),
    compose(
        "Front Desk <reception@example.com>",
        "Urgent: free cake on the second floor",
        "There is some left from the workshop, and the team could probably use your help. "
        "I put it in the meeting room. Thanks, and see you there.",
    ),
    compose(
        "Parcel Service <notice@parcel-fees.example.net>",
        "We could not deliver your parcel",
        "Dear customer, your parcel is being held. You must confirm your card details and pay a "
        "small fee within 24 hours. Click here to release it: http://parcel-fees.example.net/pay",
    ),
)
