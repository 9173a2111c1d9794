"""The words of the made-up mail: five kinds of spam and five kinds of ham."""

from typing import NamedTuple


class Topic(NamedTuple):
    sender: str
    subjects: tuple[str, ...]
    greeting: str
    sentences: tuple[str, ...]
    closing: str


SPAM_TOPICS = (
    Topic(
        "Prize Department <claims@lucky-draw.example.net>",
        ("You have won a cash prize!", "Claim your reward now", "Winner {reference}: final notice"),
        "Dear lucky winner,",
        (
            "Congratulations! Your address was selected in our international lottery.",
            "A guaranteed cash prize of ${count},000 is waiting for you.",
            "You have also won a free luxury holiday for two.",
            "To claim your reward, send your bank details and a small processing fee.",
            "Keep your winning number {reference} strictly confidential.",
            "Act now, because this exclusive offer expires in 24 hours!",
        ),
        "Click here to claim: http://lucky-draw.example.net/claim?id={reference}",
    ),
    Topic(
        "Account Security <alert@secure-login.example.net>",
        ("Urgent: verify your account", "Your password expires today", "Mailbox suspended"),
        "Dear customer,",
        (
            "We detected unusual activity and have suspended your account.",
            "Your mailbox is full, and {count} incoming messages are being held.",
            "You must verify your password immediately to restore access.",
            "Confirm your identity and your card details on our secure page.",
            "Failure to act within 24 hours will result in permanent deletion.",
            "This is your final warning!",
        ),
        "Click here to verify: http://secure-login.example.net/verify?user={reference}",
    ),
    Topic(
        "Online Pharmacy <offers@cheap-pills.example.net>",
        ("Save {count}% on pills today", "No prescription needed!", "Lose weight while you sleep"),
        "Dear friend,",
        (
            "Buy cheap pills online, with no prescription and no questions.",
            "Our miracle formula melts fat without diet or exercise.",
            "Results are guaranteed or you get your money back!",
            "Order now for an exclusive discount of {count}% and free bonus pills.",
            "We offer discreet shipping worldwide at the lowest prices.",
            "Hurry, this limited offer expires at midnight!",
        ),
        "Click here to order: http://cheap-pills.example.net/buy?code={reference}",
    ),
    Topic(
        "Wealth Club <profit@fast-money.example.net>",
        ("Earn ${count}00 a day from home", "Double your bitcoin now", "Your loan is approved!"),
        "Dear investor,",
        (
            "Our secret trading robot makes money while you sleep.",
            "Members earn a guaranteed profit of {count}% every week, free of risk.",
            "No experience is needed, and there is no credit check.",
            "Deposit $250 in bitcoin now and claim an instant cash bonus.",
            "Thousands have already quit their jobs and become rich!",
            "Only {count} exclusive places are left, so act immediately.",
        ),
        "Click here to get rich: http://fast-money.example.net/join?ref={reference}",
    ),
    Topic(
        "Foreign Remittance Office <transfer@unclaimed-funds.example.net>",
        ("Urgent and confidential", "Your inheritance of ${count} million", "Release of funds"),
        "Dear beneficiary,",
        (
            "I write in strict confidence about an urgent business proposal.",
            "A late client left ${count} million in our bank, with no next of kin.",
            "You have been selected to claim this inheritance.",
            "The transfer is legal, guaranteed and free of risk.",
            "Kindly send your bank details and a copy of your passport.",
            "A small fee by wire transfer will release your money immediately.",
        ),
        "Reply now, quoting your confidential payment code {reference}.",
    ),
)

HAM_TOPICS = (
    Topic(
        "Project Office <projects@example.com>",
        ("Agenda for {day}'s meeting", "Notes from the design review", "Re: draft schedule"),
        "Hi all,",
        (
            "Thanks for the comments on the draft; I think we are nearly there.",
            "The meeting has moved to {day} morning, in room {count}.",
            "On the agenda are the schedule, the budget and the open questions.",
            "I put the notes from last week's review in the team folder.",
            "Could someone look over the second chapter before we discuss it?",
            "Let me know if another afternoon would suit the team better.",
        ),
        "Thanks, and see you on {day}.",
    ),
    Topic(
        "Release Team <developers@lists.example.org>",
        ("Re: patch for the parser", "Tests failing since {day}", "Review of change {reference}"),
        "Hello,",
        (
            "I tried the patch on the staging server yesterday, and the tests pass.",
            "The build failed because the parser reads an empty file twice.",
            "I think the bug came in with change {reference}, but I could be wrong.",
            "There are a few comments in the review, mostly about names.",
            "We should probably update the manual before the release.",
            "If nobody objects, I will merge the branch on {day}.",
        ),
        "Thanks. The thread is at https://lists.example.org/developers/{reference}",
    ),
    Topic(
        "Accounts <accounts@example.com>",
        ("Invoice {reference} for the workshop", "Re: travel expenses", "Quarterly figures"),
        "Good morning,",
        (
            "Thanks for sending the receipts from the workshop last week.",
            "Invoice {reference} matches the purchase order, so it goes out on {day}.",
            "The train tickets came to {count} euros less than we had planned.",
            "I have updated the quarterly figures in the team folder.",
            "Could you check which project the hotel belongs to?",
            "The auditors would like to discuss the budget at the next meeting.",
        ),
        "Best regards from the second floor.",
    ),
    Topic(
        "Walking Club <walks@example.org>",
        ("Lunch on {day}?", "Photos from the weekend", "Re: plans for the next walk"),
        "Hi everyone,",
        (
            "Thanks for coming along last weekend, despite the rain.",
            "I think the photos from the lake turned out rather well.",
            "We could meet at the station on {day} and have lunch by the river.",
            "The number {count} bus stops near the bridge, if that is easier.",
            "Somebody left a green jacket in my car; I will bring it along.",
            "Let me know whether the children are coming too.",
        ),
        "See you there.",
    ),
    Topic(
        "Help Desk <helpdesk@example.com>",
        ("Maintenance on {day} evening", "Re: ticket {reference}, printer", "Backup report"),
        "Hello all,",
        (
            "The file server will be down for about {count} minutes on {day} evening.",
            "We replaced the faulty disk yesterday, and the backup finished overnight.",
            "The printer on the second floor should be working again.",
            "I added a few notes to ticket {reference} about what went wrong.",
            "Laptops will probably restart once after the update.",
            "Let me know if anything still looks odd in the morning.",
        ),
        "Thanks for bearing with us.",
    ),
)
