"""Columns that say who a person is: names, contact details and record numbers."""

import re

import pandas as pd

from fedfair.data.columns.cells import NO, YES, as_text

FEW = 20  # a column with no more values than this is never a key, nor put into bands
SAMPLE = 2000

PERSON = "patient|person|participant|respondent|subject"
ROLE = (
    f"{PERSON}|pat|pt|subj|usubj|member|client|customer|applicant|borrower|student|employee"
    "|individual|beneficiary|bene|user|child"
)
OTHERS = (
    "doctor|physician|clinician|consultant|nurse|surgeon|attending|gp"
    "|guardian|kin|mother|father|spouse|contact"
)
PLACES = "county|city|town|district|school|hospital|clinic|ward|site|facility|provider|department"
PERSON_KEY = re.compile(
    rf"((unique|anon|hashed) )?({ROLE}|record|case|chart) ?"
    r"(id|nbr|no|nr|num|number|key|code|ref|uuid|identifier)"
    rf"|(.* )?(mrn|ssn|nhs (no|number)|medical record (no|number))|{PERSON}|id|pid|uid|eid|seqn"
    r"|unique ?pid"
)
VISITS = "stay|visit|encounter|episode|admission"
KEY = re.compile(rf"(.* )?(id|uuid|guid|mrn|ssn|nbr)|id .*|.*({VISITS}|{PLACES}|{PERSON})id")
POSTAL = re.compile(r"(.* )?(zip|zipcode|postcode)|index")
NAME = re.compile(
    rf"(.* )?(first|last|middle|given|maiden|nick|sur|fore|{ROLE}|{OTHERS})( ?s)? ?names?( \d)?"
    rf"|(({ROLE}|{OTHERS}) )?(family|full|legal|[fl]) ?name|names?|(.* )?initials"
    r"|name (first|last|given|family)"
    r"|(vor|nach)name|nom|pr[eé]nom|nombre|apellidos?|nome|cognome|(voor|achter)?naam"
)
CONTACT = re.compile(
    r"((.* )?((tele|cell)?phone|telefon[eo]?|tel|mobile|fax|e ?mail|address|addr|street|ssn|nhs"
    r"|passport|iban|licen[cs]e|account|contact|social security)|cell)"
    r"( (no|nr|num|number|line))?( ?\d)?"
)
DETAILS = (
    r"[^@\s]+@[^@\s]+\.\w+"  # e-mail
    r"|(?:\+\d{1,3}[ .-]?|\d[ .-])?(?:\(\d{2,5}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}(?: ?x\d+)?"  # phones
    r"|\+\d[\d ()-]{8,}|0\d{1,4}(?:[ -]\d{2,8}){2,4}|0\d{2,4}[ -]\d{6,8}|\d{3} \d{3} \d{4}"
    r"|\d{3}-\d\d-\d{4}|\d{1,3}(?:\.\d{1,3}){2}\.\d\d?"  # social security, and IP
    r"|(?:.*, )?(?:Mr|Mrs|Ms|Miss|Dr)\.? [A-Z].*"
    r"|\d+\w? .+ (?:Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Boulevard|Blvd)\b.*"
)
FULL_NAME = r"[^\W\d][^\d\s]*(?: [^\W\d][^\d\s]*){1,3}"
# Enough to know a column of people's names under any heading.
COMMON_NAMES = frozenset(
    """james john robert michael william david richard joseph thomas daniel matthew paul peter mark
    andrew christopher mary maria patricia jennifer linda elizabeth barbara susan jessica sarah anna
    emma laura lisa karen jose juan carlos ana luis mohammed muhammad ahmed ali fatima wei priya
    smith johnson williams jones miller davis wilson taylor garcia rodriguez martinez hernandez
    lopez gonzalez nguyen wang chen zhang kim patel singh kumar khan silva müller schmidt""".split()  # noqa: SIM905
)


def words(name: object) -> str:
    """Split a heading into lower-case words: `PatientID` and `patient_id` give "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def named_like_key(name: object) -> bool:
    """Whether a heading suggests an identifier or a postcode, as `ward_id` and `zip` do."""
    return bool(KEY.fullmatch(words(name)) or POSTAL.fullmatch(words(name)))


def is_personal(known: pd.Series) -> bool:
    """Whether a column identifies people, going by its heading and its cells that are not empty.

    It does not matter how often the cells repeat.
    """
    heading, sample = words(known.name), known.iloc[:: len(known) // SAMPLE + 1]
    texts = as_text(pd.Series(sample.unique())).str.replace(r"\.0$", "", regex=True)
    digits = texts.str.fullmatch(r"\d+")
    if is_person_key(known):
        return True
    if digits.mean() > 0.9:
        return _are_long_numbers(texts[digits], bool(CONTACT.fullmatch(heading)))
    if pd.api.types.is_numeric_dtype(known) or texts.str.fullmatch(r"-?[\d.,]+").mean() > 0.9:
        return len(texts) > 2 and texts.str.fullmatch(DETAILS).mean() > 0.5
    if NAME.fullmatch(heading):
        return not {*texts.str.lower()} <= YES | NO
    if len(texts) <= 2 or re.search(r"\b(ndc|code)$", heading):
        return False
    if texts.str.fullmatch(DETAILS).mean() > 0.5:
        return True
    if CONTACT.fullmatch(heading) and texts.str.count(r"\d").median() >= 7:
        return True
    if len(texts) <= FEW // 2:
        return False
    if re.search(rf"\b({OTHERS}|{ROLE})$", heading) and len(texts) > FEW:
        titled = texts.str.fullmatch(FULL_NAME) & (texts == texts.str.title())
        if titled.mean() > 0.8:
            return True
    if len(texts) > FEW and (CONTACT.fullmatch(heading) or heading in ("first", "last")):
        return texts.str.fullmatch(r"[-<>]?[\d.,]+ ?\S*").mean() < 0.5
    found = [COMMON_NAMES.intersection(re.split(r"[ ,]+", text.lower())) for text in texts]
    short = texts.str.count(" ") <= 2
    named = short & pd.Series(map(bool, found))
    is_place = re.search(rf"\b({PLACES})\b", heading)
    return not is_place and len(frozenset().union(*found)) >= 5 and named.mean() > 0.08


def is_person_key(known: pd.Series) -> bool:
    """Whether a column is headed like `patient_nbr` or `mrn`, with many values and no fractions."""
    if not PERSON_KEY.fullmatch(words(known.name)) or known.nunique() <= FEW:
        return False
    texts = as_text(known.head(SAMPLE))
    return not texts.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()


def _are_long_numbers(digits: pd.Series, named: bool) -> bool:
    """Amounts vary in length, or are round. Phone and account numbers do neither."""
    lengths = digits.str.len()
    if named:
        return len(digits) > 2 and lengths.median() >= 7 and digits.str.endswith("00").mean() < 0.5
    even = lengths.median() >= 10 or (lengths.median() == 9 and (lengths == 9).mean() > 0.85)
    even = even and (lengths == lengths.median()).mean() > 0.85
    return len(digits) > FEW and even and digits.str.endswith("00").mean() < 0.5
