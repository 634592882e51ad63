/*
 * toast.c
 *		Testing whether a row's TOASTed values still exist.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "utils/fmgroids.h"

#include "pg/toast.h"

static bool
is_whole(Datum value, Snapshot snapshot)
{
	struct varatt_external pointer;
	Relation toast;
	ScanKeyData key;
	SysScanDesc scan;
	int64 nbytes = 0;

	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	toast = table_open(pointer.va_toastrelid, AccessShareLock);
	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(pointer.va_valueid));
	scan = systable_beginscan(
		toast, toast_get_valid_index(pointer.va_toastrelid, AccessShareLock), true,
		snapshot, 1, &key);
	while (systable_getnext(scan) != NULL)
		nbytes += TOAST_MAX_CHUNK_SIZE;
	systable_endscan(scan);
	table_close(toast, AccessShareLock);
	return nbytes >= VARATT_EXTERNAL_GET_EXTSIZE(pointer);
}

bool
cknn_toast_is_whole(TupleTableSlot *slot, Snapshot snapshot)
{
	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
		if (!slot->tts_isnull[i] &&
			TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(slot->tts_values[i])) &&
			!is_whole(slot->tts_values[i], snapshot))
			return false;
	return true;
}
